"""Judge exchanges from their wire bytes, as one conversation."""

import json
from dataclasses import dataclass, field

from tapbench.assess import findings_of
from tapbench.diagnose.observation import EARLIER_LIMIT, EarlierExchange, Observation, Prefix
from tapbench.wire.parse import parse_reply, parse_request
from tests.support.dialects import Answer, error_body, reply_chunks, request_body, system, user


def tool(name, description="", required=(), **properties):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "description": description, "parameters": parameters}


WEATHER = tool(
    "get_weather",
    "Get the weather in a city now, or the forecast for the coming days.",
    ["city"],
    city={"type": "string", "description": "The name of the city, in English."},
    days={"type": "integer", "description": "How many days to look ahead."},
)
SEARCH = tool("search", "Search the web and return the best pages.", query={"type": "string"})
CLOCK = tool("get_time", "Tell the local time.")
TOOLS = (WEATHER, SEARCH, CLOCK)
ASKED = (system("You plan trips."), user("What is the weather in Oslo?"))
FINE = Answer("It is sunny.")


@dataclass(frozen=True)
class Refusal:
    status: int
    message: str


@dataclass
class Conversation:
    dialect: str = "chat"
    stream: bool = False
    earlier: list = field(default_factory=list)
    prefix: Prefix | None = None

    def findings(self, answer=FINE, messages=ASKED, tools=TOOLS, *, choice=None, limit=None, settings=None, **observed):
        body = request_body(self.dialect, messages, tools, stream=self.stream, choice=choice, limit=limit)
        if settings:
            body = json.dumps(json.loads(body) | settings).encode()
        if isinstance(answer, Refusal):
            status, kind, chunks = answer.status, "application/json", [error_body(self.dialect, answer.message)]
        else:
            status, (kind, chunks) = 200, reply_chunks(self.dialect, answer, stream=self.stream)
        request = parse_request(self.dialect, body)
        reply = parse_reply(self.dialect, chunks, status=status, content_type=kind)
        past = {"earlier": tuple(self.earlier[-EARLIER_LIMIT:]), "previous_prefix": self.prefix}
        found = findings_of(Observation(request, reply, status, request_bytes=len(body), **past, **observed), _fail)
        codes = frozenset(finding.code for finding in found)
        tokens = reply.usage.prompt_tokens
        outcome = observed.get("outcome", "complete")
        self.earlier.append(
            EarlierExchange(
                status,
                len(request.messages),
                len(body),
                tokens,
                reply.calls,
                codes,
                outcome,
                reasoning_chars=len(reply.reasoning),
            )
        )
        self.prefix = Prefix.of(request)
        return found

    def codes(self, *scenario, **options):
        return sorted(finding.code for finding in self.findings(*scenario, **options))

    def only(self, *scenario, **options):
        [finding] = self.findings(*scenario, **options)
        return finding


def _fail(code, error):
    raise error
