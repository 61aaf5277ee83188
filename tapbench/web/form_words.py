"""Rewords an error for someone who filled in a form, and so knows neither the API's fields nor the command's flags."""

import re

_REWORDINGS = (
    (r"^to (is missing|must be).*", "Tick at least one target."),
    (r"^prompt is missing.*|^there is nothing to ask.*", "Type a prompt."),
    (r"^give scores, or a choice.*", "Choose a score first."),
    (r"^edits apply to .*", "The edits apply to the ticked targets, so tick one."),
    (r"^limit must be", "“The latest” must be"),
    (r"^a tag cannot be empty\.", "A category needs a name."),
    (r"^bad --set (.*): give KEY=JSON", r"In “Set fields”, \1 must be KEY=JSON"),
    (r"^bad --set", "In “Set fields”,"),
    (r"Quote a string: '(.*)'", r"Quote a string: \1"),  # a form needs no shell quotes
    (
        r"^nothing to replay:.*",
        "No recorded request matches. Check “Only these clients”, or record some traffic first.",
    ),
    (r"--baseline needs", "The baseline needs"),
    (r"Narrow the selection, as with --from-model", "Replay fewer requests, or those of one client"),
    (r"leave out --baseline", "go without the baseline"),
    (r"go on with --resume \d+", "press Continue"),
    (r"name it in `to`", "tick it"),
)


def reworded(message: str) -> str:
    for pattern, words in _REWORDINGS:
        message = re.sub(pattern, words, message)
    return message
