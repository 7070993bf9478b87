"""The matrix steps in XLA, which calls the platform's linear algebra library."""
