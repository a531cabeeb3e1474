"""Gross faults that the estimators cannot absorb: the hypotheses, and the judge between them."""
