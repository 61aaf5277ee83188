"""Where an `ask` gets its prompts: the command line, a file with one on each line, or standard input."""

import sys
from pathlib import Path

from tapbench.errors import UsageError
from tapbench.files import decode_text, read_text
from tapbench.output.commands import pasteable


def read_prompts(prompt: str | None, file: str | None) -> list[str]:
    """Read the prompts. With `-`, standard input is one prompt, or as a file has a prompt on each line."""
    if prompt is not None and file is None:
        typed = prompt.encode(errors="surrogateescape")  # the bytes that the locale cannot read arrive as surrogates
        return [_standard_input().strip("\n") if prompt == "-" else decode_text(typed, "the prompt")]
    if prompt is not None or file is None:
        raise UsageError(f"give a prompt, as in `{pasteable('ask', 'PROMPT')}`, or --file, and not both.")
    text = _standard_input() if file == "-" else read_text(Path(file).expanduser())
    # Files that were joined keep each one's byte order mark, and DOS tools end a file with Ctrl-Z.
    lines = [line.removeprefix("\ufeff").strip() for line in text.removesuffix("\x1a").split("\n")]
    if not any(lines):
        raise UsageError(f"{'standard input' if file == '-' else file} holds no prompt.")
    return [line for line in lines if line]


def _standard_input() -> str:
    return decode_text(sys.stdin.buffer.read() if sys.stdin else b"", "standard input")
