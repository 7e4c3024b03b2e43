"""`devport port`: fix, run, mend what the run fails on, and run again."""
