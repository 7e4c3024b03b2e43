"""What must happen before CUDA is first asked for a GPU."""
