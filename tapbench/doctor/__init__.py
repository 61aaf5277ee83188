"""Checks a server's tool calling in a few short requests, before any framework is involved."""
