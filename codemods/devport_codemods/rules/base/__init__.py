"""The base classes of rules, and code that several rules share."""
