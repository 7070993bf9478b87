"""Making and changing edge lists: self-loops, subgraphs, batches and neighbour sampling."""
