"""From settings and data to a problem and its starts, for each kind of basis."""
