"""The statistics of a fit: standard errors, the score and the summary."""
