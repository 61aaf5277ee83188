import pytest

from tapbench.endpoint import Endpoint, split_named
from tapbench.errors import UsageError


@pytest.mark.parametrize(
    ("url", "root"),
    [
        ("http://127.0.0.1:8080", "http://127.0.0.1:8080"),
        ("http://127.0.0.1:8080/v1/", "http://127.0.0.1:8080"),
        ("https://example.test/api/v1", "https://example.test/api"),
        ("http://[::1]:8080/apiv1", "http://[::1]:8080/apiv1"),
    ],
)
def test_a_trailing_v1_is_not_part_of_the_root(url, root):
    assert Endpoint.parse(url).root == root


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("localhost:8080", "must start with http"),
        ("ftp://host", "must start with http"),
        ("http://", "no valid host"),
        ("http://a b", "no valid host"),
        ("http://host:eighty", "Port"),
        ("http://host:99999", "Port out of range"),
        ("http://[::1", "IPv6"),
    ],
)
def test_a_bad_url_is_refused_with_the_cause(url, cause):
    with pytest.raises(UsageError, match=cause):
        Endpoint.parse(url)


@pytest.mark.parametrize("url", ["http://me:hush@host/v1", "me:hush@host", "http://host/v1?key=hush"])
def test_a_url_with_a_credential_is_refused_without_repeating_it(url):
    with pytest.raises(UsageError, match="cannot hold a password") as refused:
        Endpoint.parse(url)
    assert "hush" not in str(refused.value)


def test_an_equals_sign_in_a_path_does_not_make_a_name():
    assert split_named("http://host/a=b") == (None, "http://host/a=b")
    assert split_named("qwen=http://host/a=b") == ("qwen", "http://host/a=b")
