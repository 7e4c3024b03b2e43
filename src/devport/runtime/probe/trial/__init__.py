"""What the probe does only in a trial: a sandboxed run of `port` or `verify --against`."""
