"""What code does with packages that need a GPU."""
