"""What `league` says of itself and of its rulebook as it starts."""

import tomllib
from unittest import mock

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from app.cli.house import house
from app.cli.main import league
from app.rulebooks import load_rulebook
from tests.support.server import ROOT

RELEASE = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_the_release_is_in_both_commands_and_the_metrics(server):
    for command, name in ((league, "league"), (house, "league-house")):
        assert CliRunner().invoke(command, ["--version"]).output == f"{name} {RELEASE}\n"
    assert f'league_build_info{{version="{RELEASE}"}} 1.0' in server.http.get("/metrics").text


@pytest.fixture
def serve(tmp_path, store_url, monkeypatch):
    """`league serve`, up to where it would begin to serve. Returns what it said against that."""
    monkeypatch.setattr("app.cli.server.run_server", lambda *_: None)
    monkeypatch.setattr("app.cli.opening.start_logging", lambda: None)
    monkeypatch.setattr("app.venues.live.live_sources", lambda *_: [])

    def run(*options, **env):
        command = ["serve", "--port", "0", "--data-dir", str(tmp_path), *map(str, options)]
        return (
            CliRunner()
            .invoke(league, command, env={"LEAGUE_DATABASE_URL": store_url} | env, catch_exceptions=False)
            .stderr
        )

    return run


def test_a_start_without_the_changed_rulebook_names_the_missing_flag(serve, tmp_path):
    shipped, own = load_rulebook(), tmp_path / "ours.toml"
    own.write_text(f'extends = "open"\nname = "open"\nversion = {shipped.version + 1}\ncapital = 5000\n')
    assert (serve(), serve("--rulebook", own)) == ("", "")
    said = serve()
    assert said.startswith("--rulebook is missing.")
    assert (f"--rulebook {own}" in said, "version" in said) == (True, False)
    assert serve(LEAGUE_RULEBOOK=str(own)) == ""
    assert "earlier edition" in serve("--rulebook", "open")

    # A later release's own edition does not replace the operator's unless it is asked for.
    with mock.patch(
        "app.cli.rulebook_option.load_rulebook", return_value=replace(shipped, version=shipped.version + 2)
    ):
        assert serve().startswith("--rulebook is missing.")
        assert (serve("--rulebook", "open"), serve()) == ("", "")
