"""The base classes of the estimators: all-or-nothing fits, saving and migration."""
