"""The helpers and the fallbacks that a port writes into a project."""
