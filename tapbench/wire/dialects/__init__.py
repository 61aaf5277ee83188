"""The APIs that tapbench reads and writes. To add one, write its module in this folder and list it here."""

from tapbench.wire.dialects import chat, messages, ollama, responses
from tapbench.wire.model import Dialect

DIALECTS = {"chat": chat.SPEC, "responses": responses.SPEC, "messages": messages.SPEC, "ollama": ollama.SPEC}
FEATURE_HEADERS = tuple(sorted({name for spec in DIALECTS.values() for name in spec.feature_headers}))


def server_keeps_history(dialect: Dialect | None) -> bool:
    return dialect in DIALECTS and DIALECTS[dialect].server_keeps_history
