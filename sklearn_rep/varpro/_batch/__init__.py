"""Many small fits at once: a theta for each curve, and the search for a start."""
