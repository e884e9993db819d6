"""Starts: the search of a built-in basis, and parameters that can change places."""
