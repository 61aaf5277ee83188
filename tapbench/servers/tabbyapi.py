"""TabbyAPI. It imitates llama-server's /props and the words of its errors."""

import dataclasses

from tapbench.diagnose import remedies
from tapbench.diagnose.advice import Advice
from tapbench.diagnose.observation import Observation
from tapbench.servers.asking import Asker, software_name
from tapbench.servers.base import Running, Server, Sign
from tapbench.servers.llama_server import snapshot_from_props
from tapbench.wire.model import Dialect, Reply, Timings
from tapbench.wire.shapes import as_amount


class TabbyApi(Server):
    name = "tabbyapi"
    title = "TabbyAPI"
    asking_order = 12

    def sign_in(self, seen: Observation) -> Sign:
        # Groq's usage has the same timings, and a `queue_time` beside them.
        figures = seen.reply.timings.raw
        is_own = "prompt_time" in figures and "queue_time" not in figures and seen.headers.get("server") == "uvicorn"
        return Sign.SHAPE if is_own else Sign.NONE

    def read_figures(self, reply: Reply, dialect: Dialect) -> Reply:
        reading, writing = (as_amount(reply.timings.raw.get(key)) for key in ("prompt_time", "completion_time"))
        if reading is None or writing is None:
            return reply
        return dataclasses.replace(reply, timings=Timings(reading * 1000, writing * 1000, reply.timings.raw))

    async def describe(self, asker: Asker, model: str | None, before: Running | None) -> Running | None:
        if await software_name(asker) != self.name:
            return None
        return Running(self, asker, model, snapshot_from_props((await asker.ask("/props")).fields, self.name), "/props")

    def advise(self, remedy: remedies.Remedy, seen: Observation) -> Advice | None:
        match remedy:
            case remedies.MoreContext(size=size):
                return Advice(
                    f"Set max_seq_len and cache_size {f'to {size} or more' if size else 'higher'} in TabbyAPI's "
                    "config: the smaller of the two is the context."
                )
            case remedies.CallParser() | remedies.TurnToolsOn():
                return Advice("Set tool_format for this model in TabbyAPI's config: without it, calls stay text.")
            case remedies.ReasoningParser():
                return Advice("Set reasoning: true in TabbyAPI's config, with the model's own reasoning tokens.")
        return None


SERVER = TabbyApi()
