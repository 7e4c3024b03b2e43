"""Tables: the API of torch, and what changed in which version of a library."""
