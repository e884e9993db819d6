"""What a fit comes to: errors, statistics, the verdict and the summary."""
