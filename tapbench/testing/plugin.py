"""What pytest loads wherever tapbench is installed: one fixture, and no option, marker or hook."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tapbench.testing.fixture import TapbenchProxy


@pytest.fixture
def tapbench_proxy(request: pytest.FixtureRequest) -> Iterator["TapbenchProxy"]:
    """Play this test's recording at `.base_url`, or record it from the server that $TAPBENCH_RECORD names."""
    from tapbench.testing.fixture import proxy_for

    with proxy_for(request.node) as proxy:
        yield proxy
