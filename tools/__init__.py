"""Scripts behind ``make refresh``, ``make site`` and ``make bench``."""
