"""Sandboxes, in which a command can write what it likes and changes none of the user's files."""
