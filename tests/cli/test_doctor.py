import pytest
from typer.testing import CliRunner

from app.cli.main import league
from tests.support.services import free_port


@pytest.fixture
def doctor(tmp_path, exchange):
    """Returns the faults, and all that was printed."""

    def run(*arguments, **settings):
        env = exchange.env | {f"LEAGUE_{name.upper()}": value for name, value in settings.items()}
        command = ["doctor", "--data-dir", str(tmp_path / "data"), *arguments]
        result = CliRunner().invoke(league, command, env=env, catch_exceptions=False)
        faults = [line.removeprefix("FAULT ") for line in result.output.splitlines() if line.startswith("FAULT")]
        assert result.exit_code == (1 if faults else 0), result.output
        return faults, result.output

    return run


def test_a_fresh_machine_is_sound_and_is_left_untouched(doctor, tmp_path):
    faults, printed = doctor(key_rates="1/minute")
    assert faults == []
    for subject in ("database", "bybit REST", "bybit socket", "hyperliquid REST", "hyperliquid socket", "clock"):
        assert f"ok    {subject}:" in printed
    assert "Did you mean LEAGUE_KEY_RATE?" in printed
    assert list(tmp_path.iterdir()) == []


def test_a_running_league_is_sound(doctor, any_real_server, redis_url):
    faults, printed = doctor(database_url=any_real_server.env["LEAGUE_DATABASE_URL"], redis_url=redis_url)
    assert faults == []
    assert "up to date" in printed
    assert "Redis: It answers" in printed


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"key_rate": "fast"}, "LEAGUE_KEY_RATE: write a rate such as"),
        ({"venues": "mars"}, "LEAGUE_VENUES names 'mars'"),
        ({"trusted_proxies": "0.0.0.0/0"}, "trusts every address"),
        ({"operator_password_hash": "hunter2-plain"}, "not an argon2 hash"),
        ({"database_url": "mysql://league:hunter2@127.0.0.1/league"}, "LEAGUE_DATABASE_URL must look like"),
        ({"database_url": "postgresql://league:hunter2@127.0.0.1:{port}/league"}, "database: Cannot open"),
        ({"database_url": "postgresql://127.0.0.1:{port}/league?password=hunter2"}, "database: Cannot open"),
        ({"redis_url": "redis://:hunter2@127.0.0.1:{port}"}, "Check that it is running, and LEAGUE_REDIS_URL"),
        ({"redis_url": "hunter2@127.0.0.1"}, "LEAGUE_REDIS_URL: write an address"),
    ],
)
def test_a_bad_setting_is_named_and_no_password_is_printed(doctor, settings, cause):
    (fault,), printed = doctor(**{name: value.format(port=free_port()) for name, value in settings.items()})
    assert cause in fault
    assert "hunter2" not in printed


def test_a_damaged_store_an_exposed_secret_and_a_missing_rulebook(doctor, tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    (folder / "league.db").write_text("This is no database. " * 100)
    (folder / "secret").write_text("s" * 43)
    folder.chmod(0o755)
    (folder / "secret").chmod(0o644)
    faults, _ = doctor("--rulebook", "nonesuch")
    assert [fault.partition(":")[0] for fault in faults] == ["secret", "database", "rulebook"]


def test_each_venue_is_judged_apart(doctor, exchange):
    exchange.fail_rest("bybit", 403)
    exchange.refuse("hyperliquid", 503)
    (rest, socket), printed = doctor()
    assert rest.startswith("bybit REST:")
    assert "LEAGUE_VENUES" in rest
    assert socket.startswith("hyperliquid socket:")
    assert "ok    hyperliquid REST" in printed


def test_a_wrong_clock_is_a_fault_unless_a_time_service_corrects_it(doctor, exchange):
    exchange.shift_clock(60_000)
    (fault,), _ = doctor(venues="hyperliquid")
    assert fault.startswith("clock: It is slow")
    assert "behind the venue's time service" in doctor()[1]
    exchange.shift_clock(-60_000)
    (fault,), _ = doctor(venues="hyperliquid")
    assert fault.startswith("clock: It is fast")
