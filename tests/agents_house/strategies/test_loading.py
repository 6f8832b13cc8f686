import sys

import pytest

from agents_house.strategies.loading import load_strategy, source_of

STRATEGY = "class Own:\n    name, interval, lookback, decide = 'own', '1h', BARS, print\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize("helper", ["tuning", "tuning_folder.bars"])
def test_two_versions_of_a_strategy_each_get_their_own_helper(tmp_path, helper):
    for version, bars in (("v1", 10), ("v2", 20)):
        write(tmp_path / version / f"{helper.replace('.', '/')}.py", f"BARS = {bars}")
        write(tmp_path / version / "own.py", f"from {helper} import BARS\n{STRATEGY}")
    loaded = [load_strategy(f"{tmp_path}/{version}/own.py:Own") for version in ("v1", "v2", "v1", "v2")]
    assert [each.lookback for each in loaded] == [10, 20, 10, 20]


def test_a_module_is_the_one_here_and_not_a_namesake_beside_an_earlier_file(tmp_path, monkeypatch):
    write(tmp_path / "old/namesake.py", f"BARS = 10\n{STRATEGY}")
    write(tmp_path / "namesake.py", f"BARS = 20\n{STRATEGY}")
    monkeypatch.chdir(tmp_path)
    assert [load_strategy(each).lookback for each in ("old/namesake.py:Own", "namesake:Own")] == [10, 20]


def test_a_neighbour_never_replaces_an_installed_module_and_can_be_imported_late(tmp_path):
    write(tmp_path / "a/json.py", "raise AssertionError")
    write(tmp_path / "a/imported_late.py", "BARS = 7")
    write(
        tmp_path / "a/own.py",
        "import json\nclass Own:\n    name, interval, lookback = 'own', '1h', json.loads('3')\n"
        "    def decide(self, situation):\n        import imported_late\n        return imported_late.BARS\n",
    )
    write(tmp_path / "b/own.py", f"BARS = 5\n{STRATEGY}")
    first = load_strategy(f"{tmp_path}/a/own.py:Own")
    load_strategy(f"{tmp_path}/b/own.py:Own")
    assert (first.lookback, first.decide(None)) == (3, 7)


@pytest.mark.parametrize("written", ["counting.py:one", "counting:one"])
def test_two_agents_with_one_strategy_share_no_state(tmp_path, monkeypatch, written):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "memory.py", "seen = []")
    write(tmp_path / "counting.py", f"from memory import seen\nBARS = 1\n{STRATEGY}one = Own()\none.seen = seen")
    first, second = load_strategy(written), load_strategy(written)
    first.seen.append(1)
    assert (first is second, second.seen) == (False, [])


@pytest.mark.parametrize("edited", ["named.py", "base.py", "setting.py"])
def test_an_edit_to_any_of_its_files_changes_its_source(tmp_path, edited):
    write(tmp_path / "setting.py", "BARS = 1\n")
    write(tmp_path / "base.py", f"from setting import BARS\n{STRATEGY}")
    write(tmp_path / "named.py", "from base import Own\none = Own()\n")
    before = source_of(f"{tmp_path}/named.py:one")
    assert source_of(f"{tmp_path}/named.py:one") == before
    write(tmp_path / edited, (tmp_path / edited).read_text() + "CHANGED = True\n")
    assert source_of(f"{tmp_path}/named.py:one") != before


def test_loading_again_does_not_lengthen_the_import_path(tmp_path):
    write(tmp_path / "own.py", f"BARS = 5\n{STRATEGY}")
    for _ in range(3):
        load_strategy(f"{tmp_path}/own.py:Own")
    assert sys.path.count(str(tmp_path.resolve())) == 1
