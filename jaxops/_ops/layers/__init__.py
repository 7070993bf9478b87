"""Neural network layers as functions: linear, embedding, layer norm and attention."""
