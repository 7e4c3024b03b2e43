"""Compare the values that two runs recorded: the original's, and those of its port."""
