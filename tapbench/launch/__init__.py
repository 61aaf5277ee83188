"""`tapbench launch`: one command runs an agent behind a proxy of its own, and says afterwards what went wrong."""
