"""Scenario batteries."""
