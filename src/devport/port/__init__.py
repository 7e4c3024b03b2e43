"""`devport port`: fix, run, fix what the run fails on, and run again."""
