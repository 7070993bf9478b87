"""The computations, tuned for XLA. They trust their arguments."""
