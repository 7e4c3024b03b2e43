"""What a project asks to have installed, in whichever format it says so."""
