"""Making and changing edge lists: self-loops, subgraphs, batches, triplets and sampling."""
