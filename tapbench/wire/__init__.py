"""Bytes to Request and Reply, and back. Pure: no I/O, and nothing past here asks which API was spoken."""
