"""What one run of `lint` keeps for the next."""
