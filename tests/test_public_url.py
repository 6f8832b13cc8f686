import pytest

from app.settings import SetupError, read_settings


@pytest.mark.parametrize("root", ["https://league.example", "http://127.0.0.1:8000", "http://[::1]:8000"])
@pytest.mark.parametrize("slash", ["", "/"])
def test_a_hosts_root_is_taken(monkeypatch, root, slash):
    monkeypatch.setenv("LEAGUE_PUBLIC_URL", root + slash)
    assert read_settings().public_url == root


@pytest.mark.parametrize(
    "rest", ["a.example/league", "a.example/league/", "a.example?x", "a.example/#x", "me@a.example", "a.example:x", ""]
)
def test_anything_more_or_less_is_refused(monkeypatch, rest):
    monkeypatch.setenv("LEAGUE_PUBLIC_URL", f"https://{rest}")
    with pytest.raises(SetupError, match="LEAGUE_PUBLIC_URL: write only the scheme, the host"):
        read_settings()
