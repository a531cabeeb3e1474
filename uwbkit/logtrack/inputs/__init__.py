"""The user's tables, checked and turned into arrays: the clock, the anchors and the ranges."""
