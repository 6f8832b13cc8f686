"""The client's own distribution, built with no network."""

import os
import subprocess
import sys
import tarfile
import tomllib
import zipfile

from tests.support.server import ROOT

IMPORT_ALL = """
import importlib, pkgutil, sys
from importlib.metadata import packages_distributions
# httpx imports these if it finds them, for its own command line.
sys.modules.update(dict.fromkeys(["click", "rich", "pygments", "app", "agents_house"]))
before = set(sys.modules)
import skill_league
for module in pkgutil.walk_packages(skill_league.__path__, "skill_league."):
    importlib.import_module(module.name)
owners = packages_distributions()
print(skill_league.__file__)
print(*{owner for name in sys.modules.keys() - before for owner in owners.get(name, ())})
"""


def build(project, target, folder):
    command = [sys.executable, "-m", "hatchling", "build", "--target", target, "--directory", str(folder)]
    subprocess.run(command, cwd=project, check=True, capture_output=True)
    (built,) = folder.iterdir()
    return built


def test_a_wheel_made_from_its_sdist_holds_the_client_alone_and_needs_little(tmp_path):
    with tarfile.open(build(ROOT / "client", "sdist", tmp_path / "sdist")) as sdist:
        for member in sdist:
            (path := tmp_path / "source" / member.name.partition("/")[2]).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(sdist.extractfile(member).read())
    installed = tmp_path / "installed"
    with zipfile.ZipFile(build(tmp_path / "source", "wheel", tmp_path / "wheel")) as wheel:
        wheel.extractall(installed)
    assert {path.name.partition("-")[0] for path in installed.iterdir()} == {"skill_league", "skill_league_client"}
    assert (installed / "skill_league" / "py.typed").exists()
    ran = subprocess.run([sys.executable, "-c", IMPORT_ALL], cwd=installed, capture_output=True, text=True)
    assert ran.stdout.startswith(f"{installed}{os.sep}"), ran.stderr
    of_httpx = {"anyio", "certifi", "h11", "httpcore", "idna", "typing_extensions"}
    imported = set(ran.stdout.splitlines()[1].split()) - {"skill-league", "skill-league-client"}
    assert imported - of_httpx - {"sniffio"} == {"httpx", "msgspec", "tenacity"}


def test_the_root_has_the_clients_version_and_dependencies():
    root, client = (tomllib.loads((each / "pyproject.toml").read_text())["project"] for each in (ROOT, ROOT / "client"))
    assert client["version"] == root["version"]
    assert set(client["dependencies"]) <= set(root["dependencies"])
