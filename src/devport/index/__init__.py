"""What the files of a project mean to each other."""
