"""A scripted Ollama that counts words, drops old messages to fit, and notes each probe that would have done harm."""

from tests.support.upstream import Upstream, chat_reply, json_reply


class FakeOllama(Upstream):
    """`loaded` is the context that the model `m` runs with, or None. The template leaves out the roles in `hidden`."""

    def __init__(self, version="0.24.0", context=4096, hidden=(), modelfile=""):
        self.version, self.context, self.hidden, self.loaded, self.harm = version, context, hidden, None, []
        probes = {
            "/api/version": lambda seen: json_reply({"version": self.version}),
            "/api/ps": lambda seen: json_reply({"models": [self._entry()] if self.loaded else []}),
            "/api/tags": lambda seen: json_reply({"models": [{"name": "m:latest", "digest": str(self.hidden)}]}),
            "/api/show": lambda seen: json_reply({"template": str(self.hidden), "modelfile": modelfile}),
            "/chat/completions": self._render,
            "/api/chat": self._render,
            "/v1/messages": lambda seen: self.harm.append("generated") or json_reply({}),
            "/v1/responses": lambda seen: self.harm.append("generated") or json_reply({}),
        }
        super().__init__(self._generate, probes=probes)

    @property
    def renders(self):
        return [seen.json for seen in self.probed if b"_debug_render_only" in seen.body]

    def _entry(self):
        return {"name": "m:latest", "context_length": self.loaded}

    def _context_for(self, seen):
        return seen.json.get("options", {}).get("num_ctx", self.context) if "/api/" in seen.path else self.context

    def _prompt(self, seen):
        body = seen.json
        for start in range(len(body["messages"])):
            kept = [m for at, m in enumerate(body["messages"]) if at >= start or m["role"] == "system"]
            turns = [
                f"<{m['role']}> {m['content']} {m.get('tool_calls', '')}" for m in kept if m["role"] not in self.hidden
            ]
            prompt = "\n".join([str(body.get("tools", "")), *turns])
            if len(prompt.split()) <= self._context_for(seen) or body.get("truncate") is False:
                break
        return prompt

    def _generate(self, seen):
        self.loaded = None if seen.json.get("keep_alive") == 0 else self._context_for(seen)
        count = min(len(self._prompt(seen).split()), self._context_for(seen))
        if "/api/" in seen.path:
            return json_reply({"message": {"content": "Yes."}, "done": True, "prompt_eval_count": count})
        stream = seen.json.get("stream", False)
        return chat_reply("Yes.", stream=stream, **({} if stream else {"usage": (count, 2)}))

    def _render(self, seen):
        if tuple(map(int, self.version.split("."))) < ((0, 11, 5) if "/api/" in seen.path else (0, 12, 0)):
            self.harm.append("generated")
        if self.loaded != self._context_for(seen):
            self.harm.append("loaded")
        return json_reply({"_debug_info": {"rendered_template": self._prompt(seen)}})
