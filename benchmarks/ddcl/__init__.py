"""Benchmarks of DDCLClusterer."""
