"""The steps `gather`, `scatter_add` and `flat_index`, for `along_axis.py` and `coordinates.py`."""
