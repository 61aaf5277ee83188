"""OpenAI's hosted API."""

from tapbench.servers.hosted import HostedServer


class OpenAi(HostedServer):
    name = "openai"
    title = "OpenAI"
    host = "api.openai.com"
    headers = (("openai-version", ""),)


SERVER = OpenAi()
