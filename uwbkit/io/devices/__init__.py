"""What boards print. `formats` describes the lines, and `scanner` turns them into a long log."""
