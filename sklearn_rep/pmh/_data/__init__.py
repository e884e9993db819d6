"""What comes with the rows: domains, groups, targets, and means over them."""
