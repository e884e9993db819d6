"""The default basis: a kernel that is learned from leave-one-out errors."""
