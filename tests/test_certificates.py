import os
import ssl

import pytest
import trustme
from click.testing import CliRunner

from tapbench.certificates import check_certificates, tls_context
from tapbench.cli import main
from tapbench.errors import UsageError

NO_PEM = "holds no valid PEM certificate (-----BEGIN CERTIFICATE-----)"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "SSLKEYLOGFILE"):
        monkeypatch.delenv(name, raising=False)
    pem = trustme.CA().cert_pem.bytes()
    (tmp_path / "hashed").mkdir()
    written = {"ca.pem": pem, "hashed/0a1b2c3d.0": pem, "empty": b"", "der": ssl.PEM_cert_to_DER_cert(pem.decode())}
    for name, data in written.items():
        (tmp_path / name).write_bytes(data)


@pytest.mark.parametrize(
    ("variable", "value", "problem"),
    [
        ("SSL_CERT_FILE", "absent", "cannot be read: no such file or directory"),
        ("SSL_CERT_FILE", "hashed", "cannot be read: is a directory"),
        ("SSL_CERT_FILE", "empty", NO_PEM),
        ("SSL_CERT_FILE", "der", NO_PEM),
        ("SSL_CERT_DIR", "absent", "cannot be read: no such file or directory"),
        ("SSL_CERT_DIR", "ca.pem", "cannot be read: not a directory"),
        ("SSL_CERT_DIR", ".", "holds no certificate under its hashed name, which `openssl rehash` gives it"),
        ("SSLKEYLOGFILE", "absent/keys", "cannot be written: no such file or directory"),
    ],
)
def test_a_wrong_variable_is_named_but_only_where_https_is_used(monkeypatch, variable, value, problem):
    monkeypatch.setenv(variable, value)
    check_certificates(["http://127.0.0.1:9", None])
    with pytest.raises(UsageError) as raised:
        check_certificates(["HTTPS://127.0.0.1:9"])
    assert str(raised.value) == f"${variable} names {value}, which {problem}. Correct it, or unset it."


def test_one_good_folder_in_a_list_is_enough(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_DIR", f"absent{os.pathsep}{tmp_path / 'hashed'}")
    assert tls_context().verify_mode == ssl.CERT_REQUIRED


def test_a_file_that_was_read_at_the_start_may_go_away(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    check_certificates(["https://127.0.0.1:9"])
    (tmp_path / "ca.pem").unlink()
    assert len(tls_context().get_ca_certs()) == 1


@pytest.mark.parametrize("command", ["doctor", "ask hi --to", "bench smoke --to", "replay --to", "ablate 1 --to"])
def test_each_command_names_it_before_it_makes_a_database(tmp_path, monkeypatch, upstream, command):
    monkeypatch.setenv("SSL_CERT_FILE", "empty")
    done = CliRunner().invoke(main, [*command.split(), upstream.url.replace("http", "https")])
    assert done.stderr == f"Error: $SSL_CERT_FILE names empty, which {NO_PEM}. Correct it, or unset it.\n"
    assert (done.exit_code, list(tmp_path.glob("*.db"))) == (2, [])
