"""Rows without a label: finding them, and giving them pseudo-labels."""
