"""The pytest fixture `tapbench_proxy`. pytest imports this package at every start, so it must stay empty."""
