"""The steps `gather` and `scatter_add`, which `along_axis` offers to all families."""
