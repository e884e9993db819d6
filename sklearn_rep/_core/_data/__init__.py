"""From what users pass to rows, batches, a neighbour graph and views."""
