"""Benchmarks that cover several methods."""
