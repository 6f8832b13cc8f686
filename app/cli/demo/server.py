"""Assembles the demo and runs it."""

from pathlib import Path

import typer

from app.access.invites import make_invite
from app.cli.demo.history import store_past_prices
from app.cli.demo.house import house_work
from app.cli.demo.market import DemoSource, as_named, claim_market
from app.cli.demo.past import Past, enrol_house, find_house
from app.cli.opening import local_url, opened_league
from app.cli.recordings import open_recording
from app.cli.server import run_server
from app.clock import Clock
from app.engine.rulebook import Rulebook
from app.server.background import BACKGROUND_WORK, Background
from app.server.store import LeagueStore
from app.settings import Settings

_INVITED = 100


def run_demo(
    settings: Settings,
    rules: Rulebook,
    recording: Path | None,
    data_dir: Path,
    host: str,
    port: int,
    clock: Clock,
    *,
    is_finished: bool,
) -> None:
    recorded = None if recording is None else as_named(open_recording(recording, rules), rules)
    timeline, identity = claim_market(settings, data_dir, rules, recorded, clock.now_ms(), is_finished=is_finished)
    rules = identity.rules
    with opened_league(settings, data_dir, identity, clock, host, port) as (store, listener):
        url = local_url(listener)
        with store.database.writing() as session:
            house = find_house(session, store.secret)
            house = house or enrol_house(session, store.secret, rules, timeline, clock.now_ms())
            if settings.history_days:
                store_past_prices(session, timeline, identity.prices.label, clock.now_ms())
        if not house.is_played:
            typer.echo("The house agents are trading their past. That takes a few seconds, and is done only once.")
            Past(store.database, identity, house).play(timeline, clock.now_ms())
        venues = {instrument.venue for instrument in timeline.instruments}
        sources = [DemoSource(venue, timeline, clock, rules.listing) for venue in rules.venues if venue in venues]
        typer.echo(f"This demo runs on {identity.prices.label}. Open {url} in a browser; Ctrl+C stops it.")
        typer.echo(_way_in(store, url, clock.now_ms()))
        if settings.practice and settings.history_days:
            edge = " Simulated prices hold no edge: for real history, give --recording." if recording is None else ""
            typer.echo(f"Agents can practise on its past, with POST {url}/api/practice.{edge}")
        work = [*BACKGROUND_WORK, Background("api", house_work(url, house.markets))]
        run_server(store, sources, clock, listener, work=work)


def _way_in(store: LeagueStore, url: str, now_ms: int) -> str:
    rules = store.identity.rules
    if rules.dates.is_over(now_ms):
        return f"The contest has ended. Its final report is at {url}/report."
    if not rules.admission.invite_only:
        return f"Join it at {url}/join."
    with store.database.writing() as session:
        code = make_invite(session, now_ms, uses=_INVITED)
    return f"Entry is by invite. Join it at {url}/join with this one, which admits {_INVITED} agents: {code}"
