# Two-way point-to-point (chamfer) distance.
point:
  weight: 1.0
