import pytest
from playwright.sync_api import sync_playwright

from tests.support.inprocess import running_league
from tests.support.showcase import seed_showcase

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
FEATURES_OFF = [
    # Even when headless, each window would load its toolbar and address bar as web pages, at more cost than ours.
    *("InitialWebUI", "PreloadTopChromeWebUI", "WebUIOmniboxPopup", "WebUIOmniboxAimPopup"),
    *("SpareRendererForSitePerProcess", "RenderDocument"),
    # From Playwright's own list, which this one replaces.
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "PaintHolding"),
    *("AimEnabled", "HttpsUpgrades", "LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying"),
    *("OptimizationHints", "PreconnectToSearch"),
]


@pytest.fixture(scope="module")
def browser(chromium):
    flags = [*QUIET.split(), "--disable-software-rasterizer", f"--disable-features={','.join(FEATURES_OFF)}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="module")
def showcase(tmp_path_factory):
    """Tests may add agents to it, but no ranked ones."""
    folder = tmp_path_factory.mktemp("showcase")
    seed_showcase(folder / "data")
    with running_league(folder, {"LEAGUE_CONTACT": "op@example.org"}) as server:
        yield server
