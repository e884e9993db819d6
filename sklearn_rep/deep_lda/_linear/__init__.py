"""The linear encoders, each chosen and calibrated by inner cross-validation."""
