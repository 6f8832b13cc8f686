"""Release 6ea2592: its frozen files, and its own client and verifier, each run in a process of its own.

result = released_verify(f"{server.url}/api/agents/{trader.slug}/ledger")
assert result.returncode == 0, result.stdout
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from zipfile import ZipFile

FROZEN = Path(__file__).resolve().parents[1] / "release" / "6ea2592"

# The frozen packages come first on the path and hide today's, so a module that they lack cannot be imported.
_ONLY_THE_RELEASE = """
import os, sys
sys.path.insert(0, sys.argv.pop(1))
import agents_house, app
assert {os.path.dirname(folder) for folder in (*app.__path__, *agents_house.__path__)} == {sys.path[0]}
"""


def frozen(name):
    return json.loads((FROZEN / f"{name}.json").read_text(encoding="utf-8"))


def unpack(name, folder):
    with ZipFile(FROZEN / f"{name}.zip") as archive:
        archive.extractall(folder)


def run_released(program, *arguments):
    """Runs Python source that imports the released `agents_house.client`, and returns the finished process."""
    with tempfile.TemporaryDirectory() as folder:
        unpack("code", folder)
        command = [sys.executable, "-P", "-c", _ONLY_THE_RELEASE + program, folder, *map(str, arguments)]
        env = os.environ | {"PYTHONIOENCODING": "utf-8"}
        return subprocess.run(command, env=env, capture_output=True, encoding="utf-8", timeout=120)


def released_verify(ledger_url_or_file, *options):
    """The released `league verify`."""
    return run_released("import typer, app.cli.verify as cli; typer.run(cli.verify)", ledger_url_or_file, *options)
