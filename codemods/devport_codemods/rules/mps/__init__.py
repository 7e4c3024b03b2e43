"""Rules for Apple's GPUs and other accelerators."""
