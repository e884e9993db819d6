"""Batches without pairs: groups of rows that they share, and their shifts."""
