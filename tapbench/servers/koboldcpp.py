"""KoboldCpp. It imitates llama-server's /props, and Ollama's API with its /api/version and /api/ps."""

import dataclasses

from tapbench.diagnose import remedies
from tapbench.diagnose.advice import Advice, Flag
from tapbench.diagnose.observation import Observation
from tapbench.servers.asking import Asker, software_name
from tapbench.servers.base import Running, Server
from tapbench.servers.llama_server import snapshot_from_props
from tapbench.wire.model import Dialect, Reply, Timings


class KoboldCpp(Server):
    name = "koboldcpp"
    title = "KoboldCpp"
    usual_ports = (5001,)
    asking_order = 12
    headers = (("server", "Kobold"),)

    def read_figures(self, reply: Reply, dialect: Dialect) -> Reply:
        # Its imitation of Ollama's API gives every duration as 1.
        return dataclasses.replace(reply, timings=Timings()) if reply.timings.raw.get("total_duration") == 1 else reply

    async def describe(self, asker: Asker, model: str | None, before: Running | None) -> Running | None:
        if await software_name(asker) != self.name:
            return None
        return Running(self, asker, model, snapshot_from_props((await asker.ask("/props")).fields, self.name), "/props")

    def advise(self, remedy: remedies.Remedy, seen: Observation) -> Advice | None:
        if not isinstance(remedy, remedies.MoreContext):
            return None
        wanted = f"--contextsize {remedy.size} or more" if remedy.size else "a larger --contextsize"
        return Advice(
            f"Restart KoboldCpp with {wanted}.", (Flag(("--contextsize",), str(remedy.size)),) if remedy.size else ()
        )


SERVER = KoboldCpp()
