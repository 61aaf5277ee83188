"""Sends prompts to an agent, through its endpoint or its command line, and finds the model calls that it made."""
