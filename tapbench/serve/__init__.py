"""The processes behind `tapbench serve` and `tapbench ui`."""
