"""The modules at the top of chainerlite, and what holds for the package as a whole."""
