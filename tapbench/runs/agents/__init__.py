"""Talking to a whole agent, through its own endpoint or its command line, and seeing what it asked of its model."""

from tapbench.runs.agents.turns import Session, Turn, is_agent, summed, talk

__all__ = ["Session", "Turn", "is_agent", "summed", "talk"]
