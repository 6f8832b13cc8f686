import re

import pytest

from tests.support.server import ROOT


@pytest.mark.parametrize("unit", sorted((ROOT / "deploy/systemd").glob("*.service")), ids=lambda unit: unit.name)
def test_home_is_the_state_folder_because_libpq_drops_tls_under_a_hidden_one(unit):
    fields = dict(re.findall(r"^(\w+)=(.*)$", unit.read_text(), re.MULTILINE))
    home = f"/var/lib/{fields['StateDirectory']}"
    assert fields["Environment"] == f"HOME={home}"
    assert f"--home-dir {home} {fields['User']}\n" in (ROOT / "docs/operations.md").read_text()
