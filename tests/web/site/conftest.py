import pytest
from playwright.sync_api import sync_playwright

from tests.support.exchange import Exchange
from tests.support.server import Server
from tests.support.showcase import seed_showcase

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


@pytest.fixture(scope="module")
def showcase(tmp_path_factory):
    """Tests may add agents to it, but no ranked ones."""
    folder = tmp_path_factory.mktemp("showcase")
    seed_showcase(folder / "data")
    with Exchange() as exchange, Server(folder, exchange.env | {"LEAGUE_CONTACT": "op@example.org"}) as server:
        yield server
