"""From the user's columns to a finite numeric matrix, and from results back to them."""
