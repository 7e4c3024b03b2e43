"""The abstract interpreter: an expression's value on a given machine, and which code runs there."""
