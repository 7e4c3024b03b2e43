"""What rules can ask about PyTorch code."""
