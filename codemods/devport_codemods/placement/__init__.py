"""Where the helpers of a port go, so that all its files agree."""
