"""Surfaces, neighbourhoods, geodesics and nearest-point search."""
