"""Reads the recordings of other tools. Each format has a module that turns one of its entries into a `Call`."""
