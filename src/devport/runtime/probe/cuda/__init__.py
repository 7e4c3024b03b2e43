"""Replacements for CUDA under `--keep-going` and `--gpu`, and routing calls to the machine."""
