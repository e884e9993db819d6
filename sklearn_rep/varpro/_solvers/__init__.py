"""The solvers for theta."""
