"""Finds the parts of a captured prompt that cause a behaviour."""
