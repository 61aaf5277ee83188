"""A shell that works on a workspace in memory. It never starts a process."""
