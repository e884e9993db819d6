"""Every estimator with its defaults, beside its peers, on real data."""
