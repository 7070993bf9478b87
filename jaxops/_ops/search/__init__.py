"""Sorting and searching. NaN counts as the largest value, and ties keep their order."""
