"""Flags, environment variables and the TOML file."""

import pytest

from lungate.errors import LungateError
from lungate_gateway.config import GatewaySettings
from lungate_gateway.settings import load


@pytest.mark.parametrize("given", [(), ("tokens",), ("tls_cert", "tls_key")])
def test_off_loopback_needs_both_tls_and_authentication(given):
    with pytest.raises(LungateError, match="off loopback"):
        load(GatewaySettings, "TEST_", None, {"host": "0.0.0.0"} | dict.fromkeys(given, __file__))


def test_flags_outrank_the_environment_which_outranks_the_file(tmp_path, monkeypatch):
    (file := tmp_path / "gateway.toml").write_text('port = 1\nmetrics-port = 1\nworkers = 1\ntriton = ["a:1"]')
    monkeypatch.setenv("TEST_PORT", "2")
    monkeypatch.setenv("TEST_WORKERS", "2")
    settings = load(GatewaySettings, "TEST_", file, {"port": "3", "workers": None})
    assert (settings.port, settings.workers, settings.metrics_port, settings.triton) == (3, 2, 1, ("a:1",))
    monkeypatch.setenv("TEST_PROT", "2")
    file.write_text("wokers = 1")
    with pytest.raises(LungateError, match=r"wokers in .*TEST_PROT"):
        load(GatewaySettings, "TEST_", file, {})


def test_a_list_in_a_variable_has_commas_and_an_empty_variable_is_unset(monkeypatch):
    monkeypatch.setenv("TEST_TRITON", "a:1, b:2")
    monkeypatch.setenv("TEST_WORKERS", "")
    settings = load(GatewaySettings, "TEST_", None, {})
    assert (settings.triton, settings.workers) == (("a:1", "b:2"), None)


def test_variables_without_the_prefix_do_not_count(monkeypatch):
    monkeypatch.setenv("PORT", "1")
    assert GatewaySettings().port == load(GatewaySettings, "TEST_", None, {}).port == 50051


def test_a_file_from_windows_is_read_and_a_broken_one_is_named(tmp_path):
    file = tmp_path / "gateway.toml"
    file.write_bytes(b"\xef\xbb\xbfmax_requests = 5\r\n")
    assert load(GatewaySettings, "TEST_", file, {}).max_requests == 5
    file.write_text("port = ")
    with pytest.raises(LungateError, match=r"gateway\.toml is no TOML file"):
        load(GatewaySettings, "TEST_", file, {})
