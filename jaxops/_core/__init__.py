"""What all ops share: arguments, errors, dtypes, indices and gradient rules. Knows no op."""
