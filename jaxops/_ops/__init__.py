"""The ops, a folder for each family. A family may use another, but never in a circle."""
