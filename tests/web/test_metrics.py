"""What /metrics says of feeds and jobs, and that the example alerts ask for nothing else."""

import re

import psycopg
import pytest
import yaml

from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS
from tests.support.scrapes import scrape
from tests.support.server import ROOT, Server, wait_for


def test_feeds_and_jobs_are_measured_also_while_the_database_is_away(tmp_path, exchange, postgres_url, postgres_server):
    # Just after 06:00, so that a mark is due.
    exchange.shift_clock(DAY_MS + 6 * HOUR_MS - exchange.now_ms() % DAY_MS)
    with Server(tmp_path, exchange.env | {"LEAGUE_DATABASE_URL": postgres_url}) as server:
        server.join().enter()
        jobs = [("league_job_age_seconds", job) for job in ("night", "marks", "snapshot")]
        seen = wait_for(lambda: (seen := scrape(server)).keys() >= set(jobs) and seen, "every job to have run")
        night_s, marks_s, snapshot_s = (seen[job] for job in jobs)
        assert night_s - marks_s == pytest.approx(6 * 3600)
        assert 0 <= marks_s < 170
        assert snapshot_s - marks_s in (pytest.approx(0), pytest.approx(3 * MINUTE_MS / 1000))
        assert (seen["league_accepting_commands"], seen["league_clock_slow"]) == (1, 0)
        listed = server.http.get("/api/markets", params={"venue": "bybit"}).json()["markets"]
        assert seen["league_markets_listed", "bybit"] == seen["league_markets_tradable", "bybit"] == len(listed)

        (group,) = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"]
        asked = set(re.findall(r"league_\w+", " ".join(rule["expr"] for rule in group["rules"])))
        names = {key if isinstance(key, str) else key[0] for key in seen}
        assert len(asked) > 10
        assert asked - names == set()
        manual = (ROOT / "docs/monitoring.md").read_text()
        ours = {re.sub("_(bucket|count|sum|created)$", "", name) for name in names if name.startswith("league_")}
        assert {name for name in ours if f"`{name}" not in manual} == set()

        exchange.refuse("bybit")
        exchange.drop("bybit")
        with psycopg.connect(postgres_url) as blocker:
            blocker.execute("LOCK TABLE nights")
            seen = wait_for(lambda: not (seen := scrape(server))["league_database_up"] and seen, "a query to hang")
        assert (seen["league_feed_connected", "bybit"], seen["league_feed_connected", "hyperliquid"]) == (0, 1)
        assert seen["league_markets_tradable", "bybit"] == 0
        assert seen["league_feed_age_seconds", "bybit"] > max(1, seen["league_feed_age_seconds", "hyperliquid"])
        wait_for(lambda: scrape(server)["league_database_up"], "the database to answer")

        postgres_server.stop(crash=True)
        seen = wait_for(lambda: not (seen := scrape(server))["league_database_up"] and seen, "the database to be gone")
        assert seen[jobs[0]] > night_s
