"""What held-out predictions give: a blend of models, probabilities and intervals."""
