"""Runs a roster in a league: joins its agents, keeps their keys, and hands them to the scheduler."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

import httpx
from filelock import FileLock, Timeout
from msgspec.structs import replace

from agents_house.roster import ModelEntry, ReverseEntry, Roster, RosterEntry
from agents_house.runner.scheduler import Scheduler
from agents_house.runner.turns import SharingClient, file_name, make_turns
from agents_house.state import StateError, StateFile
from agents_house.strategies.actions import find_market
from app.concurrency import together, wait_at_most
from app.engine.prices import market_key
from skill_league import AsyncClient
from skill_league.errors import LeagueError, Refused, is_season_over

log = logging.getLogger(__name__)

# Every agent waits for a shared fetch, so a failing one is retried only briefly.
_SHARED_PATIENCE_S = 3
_JOINING_HINTS = {
    "walk_in_limit": "Give --invite: `league admin invite --house --uses N` makes one for N agents.",
    "invite_required": "Give --invite: `league admin invite --house --uses N` makes an invite for N agents.",
    "name_taken": "If the agent is yours, give the --state-dir that has its key.",
}


class RunError(Exception):
    pass


async def run_roster(
    url: str,
    roster: Roster,
    state_dir: Path,
    environment: Mapping[str, str],
    *,
    invite: str | None = None,
    cycles: int | None = None,
    stop: asyncio.Event | None = None,
) -> None:
    """`environment` holds the providers' keys. An agent that the league will not let in is left out."""
    folder = league_folder(state_dir, url)
    async with AsyncExitStack() as stack:
        lock_folder(stack, folder)
        league = await stack.enter_async_context(AsyncClient(url, patience_s=_SHARED_PATIENCE_S))
        if await _is_over(league):
            log.info("The contest is over, so there is nothing to run")
            return
        listed = [market_key(each.venue, each.symbol) for each in (await league.markets()).markets]
        roster = replace(roster, agents=tuple(with_listed_markets(entry, listed) for entry in roster.agents))
        keys = StateFile(folder / "keys.json", dict[str, str], {})
        clients: dict[str, SharingClient] = {}
        for entry in roster.agents:
            client = await stack.enter_async_context(SharingClient(url, keys.value.get(entry.name)))
            if await is_known(client) or await _join(entry.name, client, keys, invite):
                clients[entry.name] = client
        turns, recorders = make_turns(roster, clients, folder, environment, stack)
        if not turns:
            raise RunError("No agent of the roster could join the league.")
        log.info("Running %d of %d agents. Their keys and records are in %s", len(turns), len(roster.agents), folder)
        for entry in roster.agents:
            if isinstance(entry, ModelEntry) and entry.name in turns:
                log.info("%s decides every %s", entry.name, entry.every or "cycle")
        await Scheduler(league, turns, folder / "last-run.json").run(stop, cycles)
        # An interrupted model call is normally logged in the next turn, so log it now.
        await wait_at_most(_SHARED_PATIENCE_S, together(*(each.catch_up() for each in recorders)))


async def joined_client(url: str, name: str, folder: Path, invite: str | None, stack: AsyncExitStack) -> AsyncClient:
    """One agent's client, with the key that `run_roster` keeps for it. A runner may be using `folder` meanwhile."""
    key = StateFile(folder / "keys.json", dict[str, str], {}).value.get(name)
    client = await stack.enter_async_context(AsyncClient(url, key))
    if not await is_known(client):
        async with AsyncExitStack() as joining:
            lock_folder(joining, folder)
            if not await _join(name, client, StateFile(folder / "keys.json", dict[str, str], {}), invite):
                raise RunError(f"{name} could not join the league, and only an agent can start a practice run.")
    return client


def with_listed_markets(entry: RosterEntry, listed: Sequence[str]) -> RosterEntry:
    """Respells the agent's markets as the league does. An unlisted one is kept, since it may be listed later."""
    if isinstance(entry, ReverseEntry):
        return entry
    found = {written: _on_the_first_venue(written, listed) for written in entry.markets}
    if listed and (unknown := [written for written, market in found.items() if market is None]):
        log.warning(
            "%s cannot trade %s, which the league does not list now. /api/markets has those that it does, such as %s",
            entry.name,
            ", ".join(unknown),
            listed[0],
        )
    return replace(entry, markets=tuple(market or written for written, market in found.items()))


def _on_the_first_venue(written: str, listed: Sequence[str]) -> str | None:
    """As in the API and in practice, a bare BTC is the first venue's, however it spells that coin."""
    venues = dict.fromkeys(market.partition(":")[0] for market in listed)
    spellings = [written] if ":" in written else [f"{venue}:{written}" for venue in venues]
    return next(filter(None, (find_market(each, listed) for each in spellings)), None)


def league_folder(state_dir: Path, url: str) -> Path:
    """A state folder for each league, so that no key is ever sent to another."""
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise RunError("--url must be a league's address, such as http://127.0.0.1:8000.")
    return state_dir / file_name(f"{address.netloc.decode()}{address.path}")


def lock_folder(stack: AsyncExitStack, folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        stack.enter_context(FileLock(folder / "lock", timeout=0))
    except Timeout:
        raise RunError(f"Another runner is using {folder}. Stop it, or give another --state-dir.") from None
    except OSError as error:
        raise StateError(f"Cannot use {folder}: {error.strerror}.") from None


async def _is_over(league: AsyncClient) -> bool:
    """Whether the contest is over by the league's clock: it gives no snapshot after the end."""
    if (await league.rules()).dates.end is not None:
        try:
            await league.snapshot()
        except LeagueError as error:
            return is_season_over(error)
    return False


async def is_known(client: AsyncClient) -> bool:
    """Whether the saved key still works. A new league at the same address knows none of the old keys."""
    if client.key is None:
        return False
    try:
        await client.account()
    except Refused as refused:
        if refused.code == "unauthorized":
            client.key = None
    return client.key is not None


async def _join(name: str, client: AsyncClient, keys: StateFile[dict[str, str]], invite: str | None) -> bool:
    try:
        joined = await client.join(name, invite=invite)
    except Refused as refused:
        if refused.code.startswith("http_"):
            raise
        log.error(
            "%s could not join. %s %s", name, refused.message, _JOINING_HINTS.get(refused.code, refused.hint or "")
        )
        return False
    keys.value[name] = joined.key
    # Saved twice, so that the previous copy has the key too: it cannot be recovered.
    await keys.save()
    await keys.save()
    log.info("%s has joined: %s", name, joined.agent.page)
    return True
