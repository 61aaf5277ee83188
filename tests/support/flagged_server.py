"""A scripted llama-server to start as a program, which obeys --port, -c and --skip-chat-parsing."""

import argparse
import threading

from tests.support.fake_llama import FakeLlama
from tests.support.upstream import chat_reply, json_reply


class FlaggedLlama(FakeLlama):
    def __init__(self, *, skips_parsing=False, **options):
        self.skips_parsing = skips_parsing
        super().__init__(**options)

    def reply(self, seen):
        if seen.method == "GET":
            return json_reply({"status": "ok"})
        tokens = len(self.prompt(seen.json).split())
        if tokens > self.context:
            message = f"request ({tokens} tokens) exceeds the available context size ({self.context} tokens)"
            error = {"type": "exceed_context_size_error", "n_prompt_tokens": tokens, "n_ctx": self.context}
            return json_reply({"error": {"code": 400, "message": message, **error}}, 400)
        if self.skips_parsing and seen.json.get("tools"):
            return chat_reply('<tool_call>{"name": "look", "arguments": {}}</tool_call>', usage=(tokens, 5))
        return super().reply(seen)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for option in ("--port", "-c", "--most"):
        parser.add_argument(option, type=int, default=4096)
    parser.add_argument("--skip-chat-parsing", action="store_true")
    flags, _ = parser.parse_known_args()
    if flags.c > flags.most:
        raise SystemExit("out of memory")
    with FlaggedLlama(context=flags.c, skips_parsing=flags.skip_chat_parsing, port=flags.port):
        threading.Event().wait()
