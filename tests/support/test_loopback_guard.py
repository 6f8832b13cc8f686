"""The decision is tested as a pure function, and the wiring by forbidding a loopback server of the test's own."""

import asyncio
import socket
import subprocess
import sys

import pytest
import uvloop

from tests.support.plugins.loopback import guard


@pytest.mark.parametrize("host", ["127.0.0.1", "127.8.9.1", "::1", "::ffff:127.0.0.1", "localhost", b"LOCALHOST"])
def test_loopback_is_allowed(host):
    assert guard.may_connect(host)
    assert guard.may_look_up(host)


@pytest.mark.parametrize("host", ["example.com", b"example.com", "localhost.example.com", "127.0.0.1.example.com"])
def test_other_names_are_refused(host):
    assert not guard.may_connect(host)
    assert not guard.may_look_up(host)


@pytest.mark.parametrize("host", ["192.0.2.1", "10.0.0.1", "2001:db8::1", "::ffff:192.0.2.1", "0.0.0.0", "", None])
def test_other_numeric_addresses_need_no_lookup_but_are_not_reached(host):
    assert not guard.may_connect(host)
    assert guard.may_look_up(host)


@pytest.fixture
def own_port(monkeypatch, tmp_path):
    monkeypatch.setenv(guard.REPORT_VARIABLE, str(tmp_path / "refused.txt"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_both_event_loops_obey_the_decision(run, own_port, monkeypatch, tmp_path):
    async def connect(host):
        _, writer = await asyncio.open_connection(host, own_port)
        writer.close()
        await writer.wait_closed()

    run(connect("127.0.0.1"))
    monkeypatch.setattr(guard, "may_connect", lambda host: False)
    for host in ("127.0.0.1", "localhost"):
        with pytest.raises(guard.OutsideAddressError):
            run(connect(host))
        assert host in (tmp_path / "refused.txt").read_text()


def test_a_python_subprocess_is_guarded(own_port, tmp_path):
    script = (
        "import socket, sys; sys.modules['loopback_guard'].may_connect = lambda host: False;"
        f"socket.create_connection(('127.0.0.1', {own_port}))"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "OutsideAddressError" in ended.stderr
    assert "127.0.0.1" in (tmp_path / "refused.txt").read_text()
