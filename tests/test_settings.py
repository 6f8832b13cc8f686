"""docs/settings.md is the one table of settings, and deploy/ names no other."""

import re

from app.settings import Settings
from tests.support.server import ROOT

# The house agents' runner reads this one.
KNOWN = {f"LEAGUE_{name.upper()}" for name in Settings.model_fields} | {"LEAGUE_INVITE"}


def test_the_table_has_every_setting_with_its_default():
    table = (ROOT / "docs/settings.md").read_text()
    defaults = dict(re.findall(r"^\| `(LEAGUE_\w+)` \|([^|]*)\|", table, re.MULTILINE))
    assert defaults.keys() == KNOWN
    for name, field in Settings.model_fields.items():
        if field.default not in (None, ()):
            written = " ".join(field.default) if isinstance(field.default, tuple) else field.default
            assert defaults[f"LEAGUE_{name.upper()}"].strip().lower() == f"`{written}`".lower()


def test_the_deployment_names_only_real_settings():
    files = [*ROOT.glob("deploy/*.yaml"), *ROOT.glob("deploy/**/*.example"), ROOT / "docs/operations.md"]
    named = {name for file in files for name in re.findall(r"LEAGUE_[A-Z_]+", file.read_text())}
    assert "LEAGUE_TRUSTED_PROXIES" in named
    assert named <= KNOWN
