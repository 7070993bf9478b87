"""Convolutions, pools and patches: ops on windows that slide over any number of spatial axes."""
