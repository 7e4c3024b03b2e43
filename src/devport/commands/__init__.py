"""The commands that run the user's program."""
