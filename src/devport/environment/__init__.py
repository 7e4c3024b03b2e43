"""What a project asks to have installed."""
