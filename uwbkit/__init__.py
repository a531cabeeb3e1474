"""Ultra-wideband ranging and tracking: three papers reproduced, and what does better."""

__version__ = "0.1.0"
