"""One module for each rule, or for each close family of rules."""
