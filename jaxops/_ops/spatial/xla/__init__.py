"""The searches in XLA: a cell list for radii, and boxes of nearby points for nearest neighbours."""
