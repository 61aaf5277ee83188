"""Runs that the UI started. Each goes on in a thread of its own, and why it failed is kept for whoever asks."""


class Jobs:
    pass
