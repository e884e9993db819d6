"""The steps from settings and data to a result, for each kind of basis."""
