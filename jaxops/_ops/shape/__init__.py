"""Ops that reshape, copy, join and cut arrays."""
