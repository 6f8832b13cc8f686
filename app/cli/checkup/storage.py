"""Checks of the data folder, the secret, the database and Redis. None of them creates or upgrades anything."""

import os
import shutil
from contextlib import closing
from pathlib import Path

from redis import Redis, RedisError
from sqlalchemy.exc import SQLAlchemyError
from sqlmodel import Session

from app.cli.checkup.finding import Finding
from app.settings import Settings, SetupError
from app.store.db.database import Database, StoreError, database_url
from app.store.db.schema import known_schemas, schema_of
from app.store.identity import Identity, read_identity
from app.store.opening import secret_path

_LEAST_FREE_MIB = 256
_SHORTEST_SECRET = 16
_REDIS_TIMEOUT_S = 3


def check_folder(folder: Path, subject: str = "data folder", option: str = "--data-dir") -> Finding:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not (os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()):
        return Finding("FAULT", subject, f"{nearest} is no folder that you may write. Give another {option}.")
    if (free_mib := shutil.disk_usage(nearest).free // 2**20) < _LEAST_FREE_MIB:
        return Finding("FAULT", subject, f"The disk of {folder} has only {free_mib} MiB free. Make room.")
    state = "can be written" if nearest == folder else "will be made at the first start"
    return Finding("ok", subject, f"{folder} {state}, and its disk has {free_mib:,} MiB free.")


def check_backups(settings: Settings) -> Finding:
    if settings.backup_dir is None:
        return Finding("note", "backups", "None is scheduled. Set LEAGUE_BACKUP_DIR.")
    return check_folder(settings.backup_dir, "backups", "LEAGUE_BACKUP_DIR")


def check_secret(settings: Settings, data_dir: Path) -> Finding:
    path = secret_path(data_dir)
    try:
        secret = path.read_bytes().strip() if settings.secret is None else settings.secret.get_secret_value().encode()
    except (FileNotFoundError, NotADirectoryError):
        return Finding("ok", "secret", "It will be made at the first start.")
    except OSError as error:
        return Finding("FAULT", "secret", f"Cannot read {path}: {error.strerror}. Run as the user who owns it.")
    place = path if settings.secret is None else "LEAGUE_SECRET"
    if len(secret) < _SHORTEST_SECRET:
        text = f"{place} is short enough to guess, which would reveal addresses. Use 32 random characters."
        return Finding("note" if secret else "FAULT", "secret", text)
    if settings.secret is None and path.stat().st_mode & data_dir.stat().st_mode & 0o044:
        return Finding("FAULT", "secret", f"Other users can read {path}. Run: chmod 600 {path}")
    return Finding("ok", "secret", f"It is in {place}.")


def check_database(settings: Settings, data_dir: Path) -> tuple[Finding, Identity | None]:
    try:
        url = database_url(settings, data_dir)
    except SetupError as error:
        return Finding("FAULT", "database", str(error)), None
    name = url.database if url.get_backend_name() == "sqlite" else url.set(query={}).render_as_string()
    if url.get_backend_name() == "sqlite" and not os.access(path := Path(url.database or ""), os.F_OK):
        if settings.database_url is not None and not os.access(path.parent, os.W_OK):
            return Finding("FAULT", "database", f"{name} cannot be made. Make its folder first."), None
        return Finding("ok", "database", f"{name} will be made at the first start."), None
    try:
        with closing(Database(url)) as database, database.reading() as session:
            return _check_schema(session, str(name))
    except (StoreError, SQLAlchemyError) as error:
        remedy = "Check that it is running, and LEAGUE_DATABASE_URL."
        if url.get_backend_name() == "sqlite":
            remedy = "Check the file's owner, or restore a backup."
        return Finding("FAULT", "database", f"Cannot open {name}: {getattr(error, 'orig', error)}. {remedy}"), None


def _check_schema(session: Session, name: str) -> tuple[Finding, Identity | None]:
    known = known_schemas()
    current = schema_of(session.connection())
    if current is None:
        return Finding("ok", "database", f"{name} answers. Its tables will be made at the first start."), None
    if current not in known:
        return Finding("FAULT", "database", f"{name} was written by a newer release. Upgrade the server."), None
    if current == known[0]:
        return Finding("ok", "database", f"{name} answers, and its tables are up to date."), read_identity(session)
    return Finding("note", "database", f"The next start will upgrade {name}. Back it up first."), read_identity(session)


def check_redis(settings: Settings) -> Finding:
    if settings.redis_url is None:
        return Finding("ok", "Redis", "Not set, and one process needs none.")
    timeouts = {"socket_timeout": _REDIS_TIMEOUT_S, "socket_connect_timeout": _REDIS_TIMEOUT_S}
    try:
        with Redis.from_url(settings.redis_url.get_secret_value(), **timeouts) as client:
            # Limits are counted by a script, which some hosted services forbid.
            client.eval("return 1", 0)
    except TypeError:
        return Finding("FAULT", "Redis", "LEAGUE_REDIS_URL has an option that the Redis client does not know.")
    except RedisError as error:
        return Finding("FAULT", "Redis", f"{error} Check that it is running, and LEAGUE_REDIS_URL.")
    return Finding("ok", "Redis", "It answers.")
