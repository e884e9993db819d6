"""Building, training and running networks, on a device."""
