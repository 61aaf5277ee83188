"""The ways in and out: export, import, training sets, traces, and removal."""
