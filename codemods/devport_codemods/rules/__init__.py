"""One module for each rule, named after it."""
