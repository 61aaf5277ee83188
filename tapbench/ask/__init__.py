"""Daily bake-offs: the user's own prompts, given to each contender in a random order and a fresh session."""
