import re
import subprocess

import pytest
from typer.testing import CliRunner

from app.cli.main import league
from tests.support.server import ROOT


@pytest.mark.parametrize("unit", sorted((ROOT / "deploy/systemd").glob("*.service")), ids=lambda unit: unit.name)
def test_home_is_the_state_folder_because_libpq_drops_tls_under_a_hidden_one(unit):
    fields = dict(re.findall(r"^(\w+)=(.*)$", unit.read_text(), re.MULTILINE))
    home = f"/var/lib/{fields['StateDirectory']}"
    assert fields["Environment"] == f"HOME={home}"
    assert f"--home-dir {home} {fields['User']}\n" in (ROOT / "docs/operations.md").read_text()


def through_the_guides_function(command):
    """The arguments that `league` would get."""
    function = re.search(r"league\(\) {.*?\n   }", (ROOT / "docs/operations.md").read_text(), re.DOTALL)[0]
    script = function.replace("systemd-run", r"printf '%s\n'") + f"\n{command}"
    printed = subprocess.run(["sh", "-euc", script], capture_output=True, text=True, check=True).stdout
    return printed.partition("/bin/league\n")[2].splitlines()


def test_every_command_in_the_operators_guides_passes_through_the_function():
    guides = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("operations", "monitoring", "admin"))
    commands = set(re.findall(r"(?:^|`)(league [-a-z][^`#\n]*)(?=`|$)", guides, re.MULTILINE))
    # Lines of prose can begin with the word too.
    commands = {each for each in commands if not each.rstrip().endswith((".", ","))}
    assert len(commands) > 15
    for command in (*commands, "league score trades.csv", "league history import bars"):
        # An unknown option is refused before the help is printed, and nothing is run.
        result = CliRunner().invoke(league, [*through_the_guides_function(command), "--help"])
        assert result.exit_code == 0, (command, result.output)


@pytest.mark.parametrize("command", ["admin status", "doctor", "history", "nightly", "serve"])
def test_the_function_gives_the_leagues_folder_unless_another_is_named(command):
    assert through_the_guides_function(f"league {command}")[-2:] == ["--data-dir", "/var/lib/skill-league"]
    assert through_the_guides_function(f"league {command} --data-dir new")[-2:] == ["--data-dir", "new"]
