"""The AGE rules: what fails, or gives another result, on newer libraries."""
