import pytest

from tapbench.config import Config, Target
from tapbench.runs.started.variants import variants_of
from tapbench.store.runs import Contender
from tapbench.web.continuing import needs_terminal, servers_to_start

OWN = Target("own", start=("serve", "{port}", "{kv}"), vary={"kv": ("f16", "q8")})
CONFIG = Config(targets={"own": OWN, "cli": Target("cli", command=("agent", "{prompt}"))})


def test_a_page_may_continue_urls_and_the_commands_in_its_settings():
    targets = [Target("url", "http://127.0.0.1:9"), CONFIG.targets["cli"], *variants_of([OWN])]
    contenders = list(map(Contender, targets))
    assert (needs_terminal(CONFIG, contenders), servers_to_start(contenders)) == (None, ["own"])


@pytest.mark.parametrize(
    ("contender", "why"),
    [
        (Contender(Target("cli", command=("other",))), "the command of cli is not in this UI's settings"),
        (Contender(Target("gone", start=("serve",))), "the command of gone is not in this UI's settings"),
        (Contender(Target("pi@url", "http://127.0.0.1:9", agent="pi")), "pi@url starts an agent"),
        (Contender(CONFIG.targets["cli"], {"allow_destructive": True}), "cli may be given destructive tasks"),
    ],
)
def test_any_other_command_is_left_to_the_terminal(contender, why):
    assert needs_terminal(CONFIG, [contender]) == why
