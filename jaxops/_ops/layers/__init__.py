"""Neural network layers as functions: dense layers, embeddings, dropout and attention."""
