"""Ops that read and write by index."""
