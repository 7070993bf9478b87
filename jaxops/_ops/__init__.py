"""Documented entry points. Each normalises and checks its arguments, then calls a kernel."""
