"""The matrix steps in XLA: written out over the batch, or by the platform's library."""
