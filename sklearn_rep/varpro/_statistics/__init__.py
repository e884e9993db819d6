"""The statistics of a fit: standard errors, and the summary."""
