"""Record the values that a run computes, for `devport.verify.comparison`."""

SAMPLE = 1 << 12  # the elements of an operand that are read
