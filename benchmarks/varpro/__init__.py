"""Benchmarks of CR-VarPro's estimators."""
