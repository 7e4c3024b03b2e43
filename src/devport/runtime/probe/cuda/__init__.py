"""Replacements for CUDA under `--keep-going` and `--gpu`, and the routing of calls to the machine."""
