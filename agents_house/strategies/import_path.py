"""Letting each user's strategy import the files beside it, though two strategies may each have a `helpers.py`."""

import sys
from pathlib import Path

_added: list[str] = []


def import_from(folder: Path) -> None:
    """Puts `folder` after the installed packages, and ahead of the folders of earlier strategies.

    Those stay on the path, since a strategy may import while it decides.
    """
    entry = str(folder.resolve())
    installed = [each for each in sys.path if each not in _added]
    earlier = [each for each in sys.path if each in _added and each != entry]
    _forget_namesakes({each.stem for each in folder.iterdir()}, earlier)
    if entry not in installed:
        earlier.insert(0, entry)
        if entry not in _added:
            _added.append(entry)
    sys.path[:] = installed + earlier


def _forget_namesakes(names: set[str], folders: list[str]) -> None:
    """Python would reuse a module that it imported from another folder. Its first user keeps it."""
    loaded = {name: top for name in list(sys.modules) if (top := name.partition(".")[0]) in names}
    foreign = {
        top
        for name, top in loaded.items()
        for folder in folders
        if str(getattr(sys.modules[name], "__file__", "")).startswith(str(Path(folder, top)))
    }
    for name, top in loaded.items():
        if top in foreign:
            del sys.modules[name]
