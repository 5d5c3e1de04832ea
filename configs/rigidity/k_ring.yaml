# Every vertex within `rings` edges, which also resists bending.
neighbourhood: k_ring
edge_weights: uniform
rings: 2
