.. _bench-scale:

Speed and scale
---------------
