"""Benchmarks of PMH's estimators."""
