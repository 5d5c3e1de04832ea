"""Shapes made from formulas, so that every vertex's true position is known in every pose and at any resolution."""
