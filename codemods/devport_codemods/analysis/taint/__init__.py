"""Following a value that needs a GPU from where it is written to where it is used."""
