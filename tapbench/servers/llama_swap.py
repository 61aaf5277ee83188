"""llama-swap, which starts and stops other servers as requests name their models.

Anything under /upstream/MODEL, and /props?model=, loads that model and evicts others, even after the caller has left.
So nothing is rendered through it, and only /running is asked, which gives each server's command line.
"""

import dataclasses
import re

from tapbench.diagnose import cache_remedies, remedies
from tapbench.diagnose.advice import Advice
from tapbench.diagnose.observation import Observation
from tapbench.servers import UNKNOWN, known_servers
from tapbench.servers.asking import Asker
from tapbench.servers.base import Running, Server, Sign, Snapshot
from tapbench.wire.shapes import as_objects, as_text

_DIRECT_ROUTE = re.compile(r"(.*?)/upstream/(.+)")


class LlamaSwap(Server):
    name = title = "llama-swap"
    is_gateway = True
    asking_order = 15
    errors = (
        ("no-backend", r"unable to start process|upstream command exited|process can not proxyrequest"),
        ("no-backend", r"unspecific error: (health check timed out|failed to start command)|\] process is not ready"),
        ("no-model", r"no (router|peer found|local server found) for requested model"),
    )

    def sign_in(self, seen: Observation) -> Sign:
        return Sign.NAME if "loading_banner" in seen.reply.timings.raw else super().sign_in(seen)

    def claims_address(self, asker: Asker) -> bool:
        return bool(_DIRECT_ROUTE.fullmatch(asker.prefix))

    async def describe(self, asker: Asker, model: str | None, before: Running | None) -> Running | None:
        direct = _DIRECT_ROUTE.fullmatch(asker.prefix)
        status, fields = await (asker.under(direct[1]) if direct else asker).ask("/running")
        if not isinstance(fields.get("running"), list):
            # Only a 404 shows that the address is not llama-swap's, and that other questions are safe there.
            return Running(self, asker, model, Snapshot(), ready=False) if direct and status != 404 else None
        wanted = direct[2] if direct else model
        entry = next((each for each in as_objects(fields["running"]) if each.get("model") == wanted), {})
        return Running(self, asker, model, _read_command(as_text(entry.get("cmd"))), "/running", ready=False)

    async def models(self, running: Running) -> list[str]:
        direct = _DIRECT_ROUTE.fullmatch(running.asker.prefix)
        return [direct[2]] if direct else await super().models(running)

    def advise(self, remedy: remedies.Remedy, seen: Observation) -> Advice | None:
        if isinstance(remedy, remedies.StartBackend):
            return Advice(
                "llama-swap got no answer from the model's server. Run the model's cmd by hand to see why, check its "
                "proxy address, and raise healthCheckTimeout if it is only slow to load."
            )
        if isinstance(remedy, cache_remedies.KeepLoaded):
            return Advice("In llama-swap's config, raise the model's ttl, or set it to 0 for no limit.")
        if isinstance(remedy, cache_remedies.KeepBothLoaded):
            return Advice(f"{remedy.general_words()} In llama-swap's config, put them in a group with swap: false.")
        advice = seen.server.advise(remedy, seen)
        if advice and advice.flags:
            return Advice(
                f"{advice.words} Its command line is the model's cmd in llama-swap's config.", fields=advice.fields
            )
        return advice


def _read_command(command: str) -> Snapshot:
    started = (each for each in known_servers().values() if each.command and re.search(each.command, command))
    return dataclasses.replace(next(started, UNKNOWN).read_command(command), gateway=LlamaSwap.name)


SERVER = LlamaSwap()
