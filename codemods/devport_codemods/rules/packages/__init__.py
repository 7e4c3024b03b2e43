"""Rules for libraries and extensions that need a GPU."""
