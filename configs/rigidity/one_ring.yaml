# The edges that meet at each vertex: classic ARAP.
neighbourhood: one_ring
edge_weights: cotangent
