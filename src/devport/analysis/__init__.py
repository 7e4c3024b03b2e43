"""What Python code means, as far as that can be told without running it."""
