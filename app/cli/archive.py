"""`league admin archive`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from app.cli.options import DEFAULT_DATA_DIR, DataDir, plain_errors


def archive(
    file: Annotated[Path, typer.Argument(help="The zip file to write. It must not exist yet.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Write all of a contest's public data as one zip file."""
    import asyncio

    from app.clock import Clock
    from app.files import whole_file
    from app.operations.archive import archive_chunks
    from app.settings import SetupError, read_settings
    from app.store.opening import open_existing_store
    from app.store.queries.nights import final_night, read_clock_offset_ms

    async def write(out: BinaryIO, now_ms: int) -> None:
        async for chunk in archive_chunks(database, identity, now_ms):
            out.write(chunk)

    with plain_errors():
        if file.exists():
            raise SetupError(f"{file} exists already. Give another name, or remove it.")
        database, identity = open_existing_store(read_settings(), data_dir)
        with closing(database):
            if not identity.rules.is_contest:
                raise SetupError("Only a contest has an archive. This league is open to all and has no dates.")
            with database.reading() as session:
                final, clock = final_night(session, identity.rules), Clock(read_clock_offset_ms(session))
            try:
                with whole_file(file) as out:
                    asyncio.run(write(out, clock.now_ms()))
            except OSError as error:
                raise SetupError(f"Cannot write {file}: {error.strerror}.") from None
    typer.echo(f"Wrote {file}, with {'the data so far: no result is final' if final is None else 'the final result'}.")
