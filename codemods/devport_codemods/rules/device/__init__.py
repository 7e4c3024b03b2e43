"""The DP rules: what fails without a GPU."""
