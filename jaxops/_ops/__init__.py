"""The ops, a folder for each family. No family imports another."""
