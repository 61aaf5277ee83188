"""`tapbench ui` in a process, with a client for it."""

import json

import httpx

from tests.support.product import Process, wait_until

TOKEN = "a-token-of-some-length"


class Ui(Process):
    def __init__(self, database, *flags, **options):
        super().__init__("ui", "--ui-port", 0, "--db", database, *flags, **options)
        self.url = self.wait_for(r"(?s)Browse +(http://[^/]+).*Database")[1]
        self.client = httpx.Client(base_url=self.url, trust_env=False, timeout=120)

    def run(self, kind, **fields):
        """Start a run through the API, and return its progress once it has ended."""
        started = self.client.post(f"/-/api/{kind}", json=fields)
        assert started.status_code == 202, started.text
        path = f"/-/api/run/{started.json()['run_id']}"
        return wait_until(lambda: (now := self.client.get(path).json())["status"] != "running" and now)

    def __exit__(self, *failure):
        self.client.close()
        super().__exit__(*failure)


def write_targets(path, **urls):
    """Settings in which each name is a contender, and asks for a model of that name."""
    tables = (f'[targets.{name}]\nurl = "{url}"\nmodel = "{name}"\n' for name, url in urls.items())
    path.write_text(f"contenders = {json.dumps(list(urls))}\n{''.join(tables)}", encoding="utf-8")
    return path
