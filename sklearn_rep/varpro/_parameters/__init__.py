"""The nonlinear parameters: their names, their bounds, and how they may move."""
