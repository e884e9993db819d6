"""The neighbour graph, and the partition of it that training starts from."""
