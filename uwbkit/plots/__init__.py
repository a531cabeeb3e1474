"""The style, and the figures that commands and results share."""
