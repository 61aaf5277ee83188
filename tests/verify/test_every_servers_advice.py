import msgspec
import pytest

from tapbench.diagnose.formats import FORMATS
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.remedies import CallParser, MoreContext, Remedy
from tapbench.servers import known_servers
from tapbench.verify.changes import values_are_allowed
from tapbench.wire.model import Request


def remedies():
    """Return one of each remedy that needs no argument, and those whose arguments reach a command line."""
    plain = [kind() for kind in Remedy.__subclasses__() if not any(f.required for f in msgspec.structs.fields(kind))]
    return [*plain, MoreContext(9000), *(CallParser(form.parser_name) for form in FORMATS)]


@pytest.mark.parametrize("name", [name for name, server in known_servers().items() if not server.is_gateway])
def test_each_value_that_a_server_advises_is_one_that_may_be_tried(name):
    """A word that is missing from `option_values` would be printed as the fix, and silently never tried."""
    seen = Observation(Request("chat"), server=known_servers()[name])
    offered = filter(None, (seen.server.advise(remedy, seen) for remedy in remedies()))
    values = {v for each in offered for v in (*(f.value for f in each.flags if not f.remove), *each.env.values())}
    assert [value for value in values if not values_are_allowed([value], seen)] == []
