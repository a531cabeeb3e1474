"""One module or package for each notebook: settings in, tidy tables out."""
