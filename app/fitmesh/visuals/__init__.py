"""Pictures, pages and the viewer."""
