"""The training of the encoder and the dual layer: rows, anchors, loss and plan."""
