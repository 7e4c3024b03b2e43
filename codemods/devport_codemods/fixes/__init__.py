"""Building the code of a fix."""
