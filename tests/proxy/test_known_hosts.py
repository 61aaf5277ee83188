import pytest

from tapbench.proxy.known_hosts import is_known_host


@pytest.mark.parametrize(
    "header",
    ["localhost", "LocalHost:8001", "localhost.", "127.0.0.1", "127.8.9.1:80", "[::1]:9", "[::ffff:127.0.0.1]"],
)
def test_this_machine_is_known_on_any_port(header):
    assert is_known_host(header)


@pytest.mark.parametrize(
    "header",
    [
        None,
        "",
        "example.com",
        "localhost.example.com",
        "127.0.0.1.example.com",
        "localhost:1@example.com",
        "[::1",
        "::1",
    ],
)
def test_other_names_and_broken_headers_are_not_known(header):
    assert not is_known_host(header, also=[""])


def test_given_names_are_known_whatever_their_case_or_port():
    also = ["Box.lan:8001", "fd00::2"]
    headers = ["box.lan:9", "[fd00::2]:9", "a.box.lan"]
    assert [is_known_host(header, also) for header in headers] == [True, True, False]
