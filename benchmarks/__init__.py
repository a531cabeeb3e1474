"""Speed and memory, as ratios. Run with ``make bench`` or ``python -m benchmarks [TOPIC ...]``."""
