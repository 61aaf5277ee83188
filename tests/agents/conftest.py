import psutil
import pytest


@pytest.fixture
def only_loopback():
    up = [name for name, interface in psutil.net_if_stats().items() if interface.isup]
    assert up == ["lo"], "run `make test-agents`, which gives these tests a network of their own"
