"""What the code of one file means: its names, scopes, branches and calls."""
