"""Claiming what a server needs before it starts: its store, its lock and its port."""

import logging
import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from app.cli.logs import start_logging
from app.cli.options import Role
from app.settings import Settings, SetupError
from app.store.database import Database, database_url
from app.store.identity import Identity, claim_identity, is_usual_secret, store_id
from app.store.opening import open_store, read_secret
from app.store.ownership import sole_engine

log = logging.getLogger(__name__)

_UNREAD_TIMEOUT_MS = 40_000
_OPEN_FILES = 65_536


@dataclass(frozen=True)
class OpenedLeague:
    """An open store, and a socket that is bound but not yet listening. With every role, it is the sole writer."""

    role: Role
    settings: Settings
    identity: Identity
    database: Database
    store_id: str
    secret: bytes
    listener: socket.socket

    @property
    def redis_url(self) -> str | None:
        """The bus. On SQLite there is only ever one process, and so none."""
        url = self.settings.redis_url
        return None if url is None or self.database.is_sqlite else url.get_secret_value()

    @property
    def local_url(self) -> str:
        host, port = self.listener.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def opened_league(
    settings: Settings, data_dir: Path, identity: Identity, host: str, port: int, role: Role = Role.ALL
) -> Iterator[OpenedLeague]:
    is_sqlite = database_url(settings, data_dir).get_backend_name() == "sqlite"
    if role is not Role.ALL and (is_sqlite or settings.redis_url is None):
        raise SetupError(
            f"The {role} role runs apart from the others, and needs PostgreSQL and Redis to reach them. "
            "Set LEAGUE_DATABASE_URL and LEAGUE_REDIS_URL, or leave --role out."
        )
    start_logging()
    _allow_many_sockets()
    with ExitStack() as stack:
        database = stack.enter_context(closing(open_store(settings, data_dir)))
        if role is Role.ALL:
            stack.enter_context(sole_engine(database))
        listener = stack.enter_context(_bind(host, port))
        secret = read_secret(settings, data_dir)
        with database.writing() as session:
            identity = claim_identity(session, identity)
            name = store_id(session)
            if not is_usual_secret(session, secret):
                log.warning(
                    "This store was last opened with another secret. Webhook signatures, address limits and blocks "
                    "depend on it: give every process the same LEAGUE_SECRET, or the same data folder."
                )
        yield OpenedLeague(role, settings, identity, database, name, secret, listener)


def _allow_many_sockets() -> None:
    """The usual soft limit of 1,024 open files is below the league's own bounds on sockets and long polls."""
    with suppress(ImportError, OSError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


def _bind(host: str, port: int) -> socket.socket:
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
