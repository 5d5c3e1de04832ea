"""Rigidity and the data terms."""
