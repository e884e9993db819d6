Few labels
----------
