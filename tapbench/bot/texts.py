"""What the bot reads in a message, and what it writes. All is plain text, so a model's markup is never parsed."""

import re
from collections.abc import Iterator

from tapbench.ask.report import Prompt
from tapbench.output.text import dollars, duration, safe
from tapbench.wire.model import Json

HELP = """Send me a prompt, with its tags first:

#coding Write a context manager

I give it to each contender and show the answers without names. Vote, and I show who gave which."""
_MAX_UNITS = 4096
_TAG = re.compile(r"\s*#(\w[\w-]*)(?=\s|$)")
_HELP_COMMAND = re.compile(r"/(start|help)(@\w+)?(\s|$)")


def tags_and_prompt(text: str) -> tuple[list[str], str]:
    """Split a message into its leading #tags and its prompt. A request for help has no prompt."""
    tags = []
    while match := _TAG.match(text):
        tags.append(match[1])
        text = text[match.end() :]
    return tags, "" if _HELP_COMMAND.match(text) else text.strip()


def pieces(text: str) -> Iterator[str]:
    """Split text into messages of at most 4,096 UTF-16 units, at line ends if possible. Telegram refuses blanks."""
    text, start = safe(text), 0
    while start < len(text):
        piece = text[start : start + _MAX_UNITS].encode("utf-16-le")[: 2 * _MAX_UNITS].decode("utf-16-le", "ignore")
        if start + len(piece) < len(text) and (line_end := piece.rfind("\n")) > len(piece) // 2:
            piece = piece[: line_end + 1]
        start += len(piece)
        if piece.strip():
            yield piece


def buttons(key: str, a: str, b: str) -> Json:
    """Build a pair's voting buttons. A button's data may have 64 bytes, and these have at most 56."""
    labels = {"a": a, "b": b, "tie": "Tie", "both-bad": "Both bad"}
    row = [{"text": label, "callback_data": f"{choice}:{key}"} for choice, label in labels.items()]
    return {"inline_keyboard": [row]}


def revealed_names(prompt: Prompt) -> str:
    """Say who gave each answer. The text is empty while the names are hidden."""
    return "\n".join(
        f"{side.side} was {who.contender}: {duration(who.latency_ms)}"
        + ("" if who.cost_usd is None else f", {dollars(who.cost_usd)}")
        for side in prompt.answers
        if (who := side.identity)
    )
