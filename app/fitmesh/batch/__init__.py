"""Jobs: how settings expand into them, their names, resuming and launching."""
