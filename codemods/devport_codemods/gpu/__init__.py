"""What a program does on a machine without a GPU, and the code that a port inserts."""
