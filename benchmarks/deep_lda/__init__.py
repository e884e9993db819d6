"""Benchmarks of DeepLDATransformer."""
