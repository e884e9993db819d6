"""Training a network on targets: held-out rows, early stopping and calibration."""
