"""Infrastructure for all ops: arguments, errors, dtypes, indices, gradient rules and dispatch."""
