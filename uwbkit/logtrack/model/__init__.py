"""How a measurement arises: its prediction, its bias terms with their priors, and its loss."""
