"""Refuses every connection and name lookup that would leave this machine.

Covers Python's sockets and uvloop. It cannot see into other programs, or libpq given a numeric address.
"""

import ipaddress
import os
import socket
import sys
from pathlib import Path

REPORT_VARIABLE = "LOOPBACK_GUARD_REPORT"


class OutsideAddressError(OSError):
    pass


def may_connect(host):
    address = _numeric(host)
    if address is None:
        return _text(host).lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def may_look_up(host):
    """A numeric address, or none at all, is answered without asking anyone."""
    return not host or _numeric(host) is not None or may_connect(host)


def _text(host):
    return bytes(host).decode(errors="replace") if isinstance(host, bytes | bytearray) else str(host)


def _numeric(host):
    try:
        return ipaddress.ip_address(_text(host))
    except ValueError:
        return None


def _require(allowed, host):
    if allowed:
        return
    message = f"tests stay on loopback, but one reached for {host!r}"
    # Code that retries would swallow the error, so the test run is told separately.
    if report := os.environ.get(REPORT_VARIABLE):
        with Path(report).open("a", encoding="utf-8") as lines:
            print(message, file=lines)
    raise OutsideAddressError(message)


def _check_address(address):
    # Unix sockets have a path for an address.
    if isinstance(address, tuple):
        _require(may_connect(address[0]), address[0])


def _audit(event, args):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        _require(may_look_up(args[0]), args[0])
    elif event == "socket.gethostbyaddr":
        _require(may_connect(args[0]), args[0])
    elif event == "socket.getnameinfo":
        _check_address(args[0])
    elif event == "socket.sendmsg":
        _check_address(args[1])


def _guard(owner, method, check):
    original = getattr(owner, method)

    def guarded(self, *args, **kwargs):
        check(*args, **kwargs)
        return original(self, *args, **kwargs)

    setattr(owner, method, guarded)


def _guard_uvloop():
    try:
        from uvloop import Loop
    except ImportError:
        return

    def check_connection(protocol_factory, host=None, *_, **__):
        _require(host is None or may_connect(host), host)

    def check_datagrams(protocol_factory, local_addr=None, remote_addr=None, **_):
        _check_address(remote_addr)

    _guard(Loop, "create_connection", check_connection)
    _guard(Loop, "create_datagram_endpoint", check_datagrams)
    _guard(Loop, "sock_connect", lambda sock, address: _check_address(address))
    _guard(Loop, "getaddrinfo", lambda host, *_, **__: _require(may_look_up(host), host))
    _guard(Loop, "getnameinfo", lambda sockaddr, *_, **__: _check_address(sockaddr))


def install():
    if hasattr(socket, "loopback_only"):
        return
    socket.loopback_only = True
    sys.addaudithook(_audit)
    # These resolve a name before they raise their audit event, which would be too late.
    for method in ("connect", "connect_ex", "sendto"):
        _guard(socket.socket, method, lambda *args: _check_address(args[-1]))
    _guard_uvloop()
