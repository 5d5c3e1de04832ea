# The nearest vertices in space, whether or not an edge joins them.
neighbourhood: nearest
edge_weights: uniform
neighbours: 8
