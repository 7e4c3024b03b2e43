"""What an expression is: its kind, dtype and rank."""
