"""What the hosted APIs have in common: their users can change nothing about them."""

import re

from tapbench.diagnose import remedies
from tapbench.diagnose.advice import Advice
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.reply_remedies import EnforceFormat
from tapbench.servers.base import Server, Sign


class HostedServer(Server):
    hosted = True
    host = ""

    def sign_in(self, seen: Observation) -> Sign:
        return Sign.NAME if re.match(rf"https?://{re.escape(self.host)}\b", seen.upstream) else super().sign_in(seen)

    def advise(self, remedy: remedies.Remedy, seen: Observation) -> Advice | None:
        if isinstance(remedy, remedies.MoreContext):
            return Advice("Send less history or fewer tools, or choose a model with a larger context.")
        if isinstance(remedy, EnforceFormat):
            return Advice("Have the framework check the answer against the format, and retry.")
        return None
