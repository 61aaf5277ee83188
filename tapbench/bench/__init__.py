"""Runs batteries of scenarios against models and agents, and scores each task."""
