"""The fit-mesh command: from words to calls."""
