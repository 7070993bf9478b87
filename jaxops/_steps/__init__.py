"""Steps (see `_core/steps.py`) that several op families use, and their wrappers."""
