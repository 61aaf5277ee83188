"""Talking to a whole agent, through its own endpoint or its command line, and seeing what it asked of its model."""

from tapbench.runs.agents.turns import Session, Turn, summed, talk

__all__ = ["Session", "Turn", "summed", "talk"]
