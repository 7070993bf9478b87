"""The matrix steps in XLA, by the platform's library."""
