# Agreement of the two surfaces' normals.
normal:
  weight: 1.0
