"""Replacements for a Mac under `--mps`. Calls are routed as they are for CUDA."""
