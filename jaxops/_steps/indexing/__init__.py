"""The steps `gather`, `scatter_add` and `flat_index`. Ops call them through `along_axis.py`."""
