"""The book: a folder for each notebook, and what they share. The library never imports it."""
