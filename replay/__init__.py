"""Sends captured requests to other models and compares the replies. It never runs a tool."""
