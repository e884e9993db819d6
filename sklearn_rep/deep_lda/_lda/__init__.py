"""What every mode shares: the closed-form discriminant and its calibration."""
