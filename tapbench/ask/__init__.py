"""Daily bake-offs: the user's own prompts, given to each contender in a random order and a fresh session."""

from tapbench.ask.run import DEFAULT_TIMEOUT_S, create_run, kind_for

__all__ = ["DEFAULT_TIMEOUT_S", "create_run", "kind_for"]
