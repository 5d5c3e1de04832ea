# Distance along the surface normal, which lets the mesh slide.
plane:
  weight: 1.0
