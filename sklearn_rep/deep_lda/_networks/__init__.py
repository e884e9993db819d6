"""The networks: the eigenvalue loss, its batches, and a gate that selects columns."""
