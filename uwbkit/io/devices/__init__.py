"""What boards print. Each board has a module of formats, and `scanner` lists and applies them."""
