"""Servers that tapbench starts from a target's `start`, and the variants of a target that `vary` makes."""
