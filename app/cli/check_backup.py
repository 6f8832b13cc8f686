"""`league admin check-backup`."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.options import fail, labelled, plain_errors

if TYPE_CHECKING:
    from sqlmodel import Session

    from app.store.queries.trading import StoredAccount
    from app.verify.rules import Rules

_ENTRIES_AT_A_TIME = 500


def check_backup(
    file: Annotated[Path, typer.Argument(help="A backup, or a folder of scheduled ones for its newest.")],
    scratch: Annotated[
        Path | None, typer.Option(help="A folder with room for the whole store. Else the system's temporary one.")
    ] = None,
    data_dir: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Restore a backup into a temporary store, and verify every ledger in it. It starts no server and calls nobody."""
    import tempfile

    from sqlalchemy import URL

    from app.engine.times import rfc3339
    from app.store.backup import check_known, restoring
    from app.store.backup_file import checked_header
    from app.store.db.database import Database

    if file.is_dir():
        file = max(file.glob("league-[0-9]*Z-*.jsonl.gz"), default=None) or fail(f"{file} holds no scheduled backup.")
    try:
        folder = tempfile.TemporaryDirectory(prefix="league-check-", dir=scratch)
    except OSError as error:
        fail(f"Cannot make a temporary store in {scratch or tempfile.gettempdir()}: {error.strerror}.")
    # The store is named here, so that no setting can lead to the league's own.
    url = URL.create("sqlite", database=str(Path(folder.name, "league.db")))
    with folder, plain_errors(), closing(Database(url)) as database:
        header = checked_header(file)
        check_known(header.schema, str(file))
        typer.echo(labelled("Backup", f"{file}, as of {rfc3339(header.made_ms)}"))
        with restoring(database, header, file) as rows:
            typer.echo(labelled("Restored", f"{rows:,} rows"))
        with database.reading() as session:
            faults = _verify_ledgers(session)
    if faults:
        fail(f"FAILED: {faults:,} of its ledgers do not verify.")
    typer.echo("OK: it restores, and every ledger verifies and ends where its account does.")


def _verify_ledgers(session: "Session") -> int:
    """Prints each fault, and returns their number."""
    import msgspec

    from app.engine.codec import encode
    from app.store.identity import read_identity
    from app.store.queries.trading import all_accounts
    from app.verify.exact import read_decimal
    from app.verify.rules import Rules

    if (identity := read_identity(session)) is None:
        fail("FAILED: it holds no league.")
    rules = msgspec.json.decode(encode(identity.rules), type=Rules, dec_hook=read_decimal)
    ledgers = entries = faults = 0
    for stored in all_accounts(session):
        ledgers, entries = ledgers + 1, entries + stored.head.seq
        if (fault := _fault_in(session, stored, rules)) is not None:
            faults += 1
            typer.echo(labelled("Fault", f"agent {stored.account.id}: {fault}"))
    typer.echo(labelled("Checked", f"ledgers: {ledgers:,}; entries: {entries:,}; rulebook: {identity.rules.edition}"))
    return faults


def _fault_in(session: "Session", stored: "StoredAccount", rules: "Rules") -> str | None:
    from app.store.ledger import published_lines
    from app.verify.check import Check
    from app.verify.faults import CannotCheck, Fault

    def chunks() -> Iterator[bytes]:
        after = 0
        while lines := published_lines(session, stored.account.id, after, _ENTRIES_AT_A_TIME):
            yield "".join(lines).encode()
            after += _ENTRIES_AT_A_TIME

    check = Check([rules, *rules.earlier_editions])
    try:
        check.read(chunks())
    except (Fault, CannotCheck) as fault:
        return str(fault)
    if (check.chain.seq, check.chain.hash) != (stored.head.seq, stored.head.hash):
        return f"its ledger ends at entry {check.chain.seq}, which is not its account's head, entry {stored.head.seq}"
    if check.audit.balance != stored.account.balance:
        return f"its account's balance is {stored.account.balance}, which its ledger does not give"
    return None
