"""What a program moves, casts and counts on a GPU."""
