# All edges of the triangles around each vertex. Its energy is never negative, whatever the mesh.
neighbourhood: spokes_and_rims
edge_weights: cotangent
