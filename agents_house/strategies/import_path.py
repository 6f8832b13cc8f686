"""Gives each loaded strategy its own copy of the modules beside it, so that no two share a helper or its state."""

import sys
from pathlib import Path

# Each strategy's folder, with the packages that were imported before it was first used. Those are not the user's.
_folders: dict[Path, set[str]] = {}
_added: set[str] = set()


def import_from(folder: Path) -> None:
    """Puts `folder` after the installed packages, and ahead of the folders of earlier strategies.

    Those stay on the path, since a strategy may import while it decides. It keeps the modules that it has.
    """
    theirs = {_package_of(name) for name in users_files()}
    for name in [name for name in sys.modules if _package_of(name) in theirs]:
        del sys.modules[name]
    entry = str(folder := folder.resolve())
    _folders.setdefault(folder, set(map(_package_of, sys.modules)))
    installed = [each for each in sys.path if each not in _added]
    earlier = [each for each in sys.path if each in _added and each != entry]
    if entry not in installed:
        _added.add(entry)
        earlier.insert(0, entry)
    sys.path[:] = installed + earlier


def users_files() -> dict[str, Path]:
    """The modules imported from a strategy's folder since the last `import_from`, by name."""
    files = {}
    for name, module in list(sys.modules.items()):
        package = _package_of(name)
        if folders := [folder for folder, before in _folders.items() if package not in before]:
            file = Path(str(getattr(module, "__file__", "")))
            if any(file == folder / f"{package}.py" or file.is_relative_to(folder / package) for folder in folders):
                files[name] = file
    return files


def _package_of(module: str) -> str:
    return module.partition(".")[0]
