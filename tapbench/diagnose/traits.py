"""What the rules may know of the program that answered. `tapbench.servers` has a subclass for each program.

The defaults describe a server of which nothing is known.
"""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

from tapbench.diagnose.advice import Advice
from tapbench.diagnose.remedies import Remedy
from tapbench.wire.model import Json, Reply, Request

if TYPE_CHECKING:
    from tapbench.diagnose.observation import Observation

Meaning: TypeAlias = Literal[
    "parser",  # Its parser failed on the model's output.
    "invalid-call",  # It checked the model's call against the schema, and the call failed.
    "wrong-choice",  # It checked the model's output against tool_choice, and the output failed.
    "arguments",  # It cannot read a call's arguments in the history.
    "any-arguments",  # The same, in words that it also uses for the model's own call.
    "overflow",
    "shared-overflow",  # Requests that ran at the same time filled a context that they share.
    "tools-off",
    "schema",
    "schema-limit",  # The schemas together are more than it will enforce.
    "template",
    "pairing",  # Calls and results do not match.
    "unavailable",
    "no-route",  # This and those below are kinds of "unavailable".
    "no-model",
    "no-memory",
    "no-backend",  # A gateway cannot reach or start the server behind it.
    "crash",
    "busy",
    "timeout",
    "refused",  # It does not take a part of the request. Those below say which.
    "null-content",
    "parts-for-string",
    "content-part",  # A part is of a type, or has a shape, that it does not read.
    "text-only",
    "call-output",  # A call's output is not text.
    "input-item",
    "reasoning-item",
    "unknown",
]
ErrorRow: TypeAlias = tuple[Meaning, str]
"""What an error means, and a pattern that is searched for in its text in lower case."""


class Adviser:
    """A program that has its own words for some remedies: a server, a gateway or an agent."""

    def advise(self, remedy: Remedy, seen: "Observation") -> Advice | None:
        """Put a remedy in this program's terms, or return None to leave it to the next adviser."""
        return None


class ServerTraits(Adviser):
    name: str | None = None
    """As `exchanges.server` holds it."""
    hosted = False
    """It runs its maker's own models, so its template and its parser are taken to be right."""
    truncates = False
    """It drops the oldest messages to fit its context and says nothing, and its counts include the cache."""
    parses_cut_calls = False
    """It returns a call that a limit cut as a call. Most servers leave it as text, or drop it."""
    errors: Sequence[ErrorRow] = ()
    """What its own error texts mean."""
    option_values: Collection[str] = ()
    """The names that its advice may put on a command line or in a variable. Any other value must be a number."""

    def skips_tool(self, form: str, request: Request) -> bool:
        """Say whether it is known to leave out tools of this form, such as "namespace", whatever the template."""
        return False

    def may_hide_keyword(self, keyword: str, depth: int) -> bool:
        """Say whether it may leave a keyword of a tool's schema out of the prompt. An argument's own have depth 1."""
        return False

    def prompt_limit(self, request: Request) -> tuple[str, int] | None:
        """Return the setting with which the request has its own prompt cut, and the tokens that it keeps."""
        return None

    def cache_switch(self, request: Request) -> str | None:
        """Say how a request turns the prompt cache off, if it does, in words that can follow "The request"."""
        return None

    def load_ms(self, reply: Reply) -> float | None:
        """Return the time that it says it took to get the model ready."""
        return None

    def loading_settings(self, request: Request) -> dict[str, Json]:
        """Return the request's settings whose change makes it load the model again."""
        return {}

    def idle_limit(self, request: Request) -> tuple[str, Json] | None:
        """Return the setting with which a request says how long the model stays loaded, and its value: 0 for none."""
        return None


def advice_for(remedy: Remedy, seen: "Observation") -> Advice:
    """Ask the agent, the gateway and the server in turn, and fall back on the remedy's general words."""
    offers = (adviser.advise(remedy, seen) for adviser in (seen.agent, seen.gateway, seen.server) if adviser)
    return next(filter(None, offers), None) or remedy.general_advice(seen.request)
