"""How each set is built from the files of its origin, by the kind of data."""
