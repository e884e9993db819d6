"""Fitting a model under a given nuisance: the penalty, networks and the closed form."""
