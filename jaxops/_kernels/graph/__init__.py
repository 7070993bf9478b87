"""Message passing: ways to walk the edges, and the ops written once for all of them."""
