"""Benchmarks of KernelVICRegEmbedder."""
