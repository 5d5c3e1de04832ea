"""Our own files: the run folder, who owns a file, and how files are published."""
