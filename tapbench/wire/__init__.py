"""Reads bytes into a Request or a Reply, and writes them back. No I/O, and no other folder branches on the API."""
