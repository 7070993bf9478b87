"""Paddle's ops in terms of the public ops of jaxops, a module for each topic."""
