"""An abstract interpreter that finds the moves whose copy a program relies on."""
