"""A scripted llama-server: its probes, with a tokenizer that counts words, and replies whose counts agree with them."""

import json

from tests.support.upstream import Upstream, call, chat_reply, json_reply


class FakeLlama(Upstream):
    """Set `template` to "chatml" to drop tools. With `key`, everything needs that key."""

    def __init__(self, template="tools", context=4096, key=None, **options):
        self.template, self.context, self.key = template, context, key
        self.more_props = {}
        probes = {"/props": self.props, "/apply-template": self._apply, "/tokenize": self._tokenize}
        probes["/v1/models"] = lambda seen: json_reply({"data": [{"id": "small", "meta": {"n_ctx_train": 8192}}]})
        super().__init__(self._keyed(self.reply), probes={p: self._keyed(f) for p, f in probes.items()}, **options)

    def asked(self, path):
        return [seen for seen in self.probed if seen.path.split("?")[0] == path]

    def props(self, _seen):
        fields = {
            "default_generation_settings": {"n_ctx": self.context},
            "total_slots": 1,
            "model_path": "/models/small.gguf",
            "chat_template": self.template,
            "build_info": "b9222-abc",
        }
        return json_reply(fields | self.more_props)

    def prompt(self, body):
        tools = [json.dumps(body["tools"])] if body.get("tools") and self.template != "chatml" else []
        turns = (f"<{m['role']}> {m.get('content') or ''} {m.get('tool_calls') or ''}" for m in body["messages"])
        return " ".join([*tools, *turns])

    def reply(self, seen):
        body = seen.json
        options = {"stream": body.get("stream", False), "usage": (len(self.prompt(body).split()), 5)}
        if body["messages"][-1]["role"] == "tool":
            return chat_reply("It is 17 degrees.", **options)
        if body.get("tools") and self.template != "chatml":
            return chat_reply(calls=[call(body["tools"][0]["function"]["name"], {"city": "Paris"})], **options)
        return chat_reply("It is sunny.", **options)

    def _apply(self, seen):
        return json_reply({"prompt": self.prompt(seen.json)})

    def _tokenize(self, seen):
        return json_reply({"tokens": [1] * len(seen.json["content"].split())})

    def _keyed(self, answer):
        def guarded(seen):
            allowed = self.key is None or seen.header("authorization") == f"Bearer {self.key}"
            return answer(seen) if allowed else json_reply({"error": {"message": "Invalid API Key"}}, 401)

        return guarded
