"""`tapbench verify`: sends the requests of open faults again, to see whether they are over."""
