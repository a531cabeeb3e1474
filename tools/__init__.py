"""Scripts behind ``make refresh`` and ``make site``."""
