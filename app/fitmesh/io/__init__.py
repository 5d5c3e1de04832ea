"""Mesh formats, landmarks, regions and the run folder."""
