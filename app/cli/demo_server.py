"""Putting the demo together."""

from pathlib import Path

import typer

from app.cli.demo_house import house_work
from app.cli.demo_market import DemoSource, claim_market
from app.cli.demo_past import Past, enrol_house, find_house
from app.cli.opening import opened_league
from app.cli.recordings import open_recording
from app.cli.server import run_server
from app.engine.rulebook import Rulebook
from app.market.clock import Clock
from app.settings import Settings


def run_demo(
    settings: Settings, rules: Rulebook, recording: Path | None, data_dir: Path, host: str, port: int, clock: Clock
) -> None:
    recorded = None if recording is None else open_recording(recording, rules)
    timeline, identity = claim_market(settings, data_dir, rules, recorded, clock.now_ms())
    with opened_league(settings, data_dir, identity, host, port) as opened:
        with opened.database.writing() as session:
            house = find_house(session, opened.secret) or enrol_house(session, opened.secret, timeline, clock.now_ms())
        if not house.is_played:
            typer.echo("The house agents are trading their past. That takes a few seconds, and is done only once.")
            Past(opened.database, identity, house).play(timeline, clock.now_ms())
        venues = {instrument.venue for instrument in timeline.instruments}
        sources = [DemoSource(venue, timeline, clock, rules.listing) for venue in rules.venues if venue in venues]
        typer.echo(f"This demo runs on {identity.prices.label}. Open {opened.local_url} in a browser; Ctrl+C stops it.")
        run_server(opened, sources, clock, [house_work(opened.local_url, house.markets)])
