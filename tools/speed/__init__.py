"""Speed and memory, as ratios. Run with ``make bench`` or ``python -m tools.speed [TOPIC ...]``."""
