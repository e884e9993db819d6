"""The reduced problem: its data and parameters, the linear solve, and derivatives."""
