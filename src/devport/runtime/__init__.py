"""What runs a user's program: the sandbox, the probe inside it, and the comparison of two runs."""
