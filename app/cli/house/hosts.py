"""What a comparison needs before it plays: a folder of its own, and an agent under whose key runs are started."""

import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

import httpx

from agents_house.practice.comparison import Host
from agents_house.runner.run import is_known, league_folder, lock_folder
from agents_house.state import StateFile
from app.settings import SetupError
from skill_league import AsyncClient
from skill_league.errors import Refused


def work_in(folder: Path, stack: AsyncExitStack) -> None:
    """Takes the folder's lock, and logs to a file in it: thousands of turns would bury the progress."""
    lock_folder(stack, folder)
    handler = stack.enter_context(closing(logging.FileHandler(folder / "practice.log", encoding="utf-8")))
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger().addHandler(handler)
    stack.callback(logging.getLogger().removeHandler, handler)


@asynccontextmanager
async def remote_league(url: str, folder: Path, invite: str | None, rulebook: str | None) -> AsyncIterator[Host]:
    keys_folder = league_folder(folder, url)
    async with AsyncClient(url) as client:
        rules = await client.rules()
        if rulebook not in (None, rules.name):
            raise SetupError(f"That league runs the rulebook {rules.name!r}, and so do its runs. Leave --rulebook out.")
        await sign_in(client, keys_folder, invite)
        # A new league at the same address has other prices, and gives another key.
        yield Host(client, f"{url} {client.key}", f"the league at {httpx.URL(url).copy_with(userinfo=b'')}")


async def sign_in(client: AsyncClient, folder: Path, invite: str | None) -> None:
    """One agent starts every run, so a comparison joins a league once however long its roster is. It never trades."""
    key = StateFile(folder / "key.json", str, "")
    client.key = key.value or None
    if not await is_known(client):
        try:
            key.value = (await client.join(f"Practice {secrets.randbelow(10**6):06}", invite=invite)).key
        except Refused as refused:
            hint = "Give --invite." if refused.code in ("walk_in_limit", "invite_required") else refused.hint or ""
            raise SetupError(f"Runs are started by an agent, and none could join. {refused.message} {hint}") from None
        await key.save()
