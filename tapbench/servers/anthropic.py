"""Anthropic's hosted API."""

from tapbench.servers.hosted import HostedServer


class Anthropic(HostedServer):
    name = "anthropic"
    title = "Anthropic"
    host = "api.anthropic.com"
    headers = (("anthropic-organization-id", ""),)
    errors = (
        ("overflow", r"prompt is too long: \d|exceed context limit"),
        ("schema-limit", r"schemas contains? too many|schema is too complex for compilation|too many strict tools"),
    )


SERVER = Anthropic()
