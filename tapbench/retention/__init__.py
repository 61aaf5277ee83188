"""Removing recorded traffic: `prune` by age or filter, and `forget` by id or text."""
