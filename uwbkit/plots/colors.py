"""Okabe and Ito's colours, safe for colour-blind readers. A colour names a role."""

PAPER = "#D55E00"  # the paper's method, as printed
REPAIRED = "#0072B2"  # the paper's method, repaired or in its usable form
BEST = "#009E73"  # what we recommend
ORANGE = "#E69F00"  # baselines
SKY = "#56B4E9"
PURPLE = "#CC79A7"
GREY = "#777777"  # raw input, doing nothing
TRUTH = "#000000"  # truth, bounds and published values
LOS, NLOS = SKY, ORANGE
