"""Acquires what a server needs before it starts: its store, its lock and its port."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from app.cli.logs import start_logging
from app.cli.rulebook_option import DEFAULT_RULEBOOK, check_default_fits, remember_option
from app.clock import Clock
from app.server.role import Role
from app.server.store import LeagueStore, claim_store, locked_database
from app.settings import Settings, SetupError
from app.store.identity import Identity

_UNREAD_TIMEOUT_MS = 40_000
_OPEN_FILES = 65_536


@contextmanager
def opened_league(
    settings: Settings,
    data_dir: Path,
    identity: Identity,
    clock: Clock,
    host: str,
    port: int,
    role: Role = Role.ALL,
    rulebook_option: str | None = DEFAULT_RULEBOOK,
) -> Iterator[tuple[LeagueStore, socket.socket]]:
    """Binds the port, without listening, before the store is claimed: a failed start must not fix contest dates.

    `rulebook_option` is the value of `--rulebook`, or None if it was left out.
    """
    start_logging()
    _allow_many_sockets()
    with locked_database(settings, data_dir, role) as database, bind(host, port) as listener:
        if rulebook_option is None:
            with database.reading() as session:
                check_default_fits(session, identity.rules, clock.now_ms())
        store = claim_store(database, settings, data_dir, identity, clock.now_ms())
        with database.writing() as session:
            remember_option(session, rulebook_option or DEFAULT_RULEBOOK)
        yield store, listener


def local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _allow_many_sockets() -> None:
    """The usual soft limit of 1,024 open files is below the league's own bounds on sockets and long polls."""
    with suppress(ImportError, OSError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


def bind(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            # Accepted sockets inherit it. Without it a client that has stopped reading keeps its socket for ever.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_TIMEOUT_MS)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise SetupError(f"Cannot listen on {host} port {port}: {error.strerror}. Give another --port.") from error
    return listener
