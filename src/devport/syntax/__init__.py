"""From the bytes of a script or a notebook to a tree."""
