"""Showing a report to a person or to another program."""
