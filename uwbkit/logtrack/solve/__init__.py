"""The estimators of a whole log: first fixes, the smoother, the calibration and the ellipse."""
