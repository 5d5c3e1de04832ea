"""What is done to a finished fit: it is made symmetric, or refined where new landmarks ask for that."""
