"""`devport verify`: run a command with no GPU, or on a simulated one, and judge the run."""
