"""The steps `gather` and `scatter_add`. Ops call them through `along_axis.py`."""
