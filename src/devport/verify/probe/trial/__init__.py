"""What the probe does only in a trial: a run that `port` or `verify --against` makes in a sandbox."""
