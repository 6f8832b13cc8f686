"""What a program can depend on outside HTTP, as plain data: imports, commands, settings and files."""

import inspect
import json
import pkgutil
import tomllib
from enum import Enum
from pathlib import Path

from typer.main import get_command

from agents_house.runner.roster_file import read_roster
from app.engine.codec import encode
from app.rulebooks import load_rulebook
from app.settings import Settings


def rulebook_figures(name_or_file):
    return json.loads(encode(load_rulebook(str(name_or_file))))


def roster_names(path, environment):
    return [agent.name for agent in read_roster(path, environment).agents]


def settings():
    """Each variable's default."""
    return {f"LEAGUE_{name.upper()}": _plain(field.default) for name, field in Settings.model_fields.items()}


def commands(root):
    """The flags and arguments of every command that the checkout at `root` installs."""
    scripts = tomllib.loads(Path(root, "pyproject.toml").read_text())["project"]["scripts"]
    pending, found = [(name, get_command(pkgutil.resolve_name(target))) for name, target in scripts.items()], {}
    for name, command in pending:
        pending += [(f"{name} {word}", each) for word, each in getattr(command, "commands", {}).items()]
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        options = [each for each in command.params if each.param_type_name == "option"]
        found[name] = {f"argument {number}": _parameter(each) for number, each in enumerate(arguments, 1)}
        found[name] |= {flag: _parameter(each) for each in options for flag in (*each.opts, *each.secondary_opts)}
    return found


def _parameter(parameter):
    return {
        "required": parameter.required,
        "default": _plain(parameter.default),
        "is_flag": getattr(parameter, "is_flag", False),
        "envvar": parameter.envvar,
        "choices": [each.value for each in type(parameter.default)] if isinstance(parameter.default, Enum) else [],
    }


def signature(value):
    """Each parameter's name, kind and default, or None for what is not called."""
    if not (inspect.isclass(value) or inspect.isroutine(value)):
        return None
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:
        return None
    return [
        [each.name, each.kind.name, "required" if each.default is each.empty else _plain(each.default)]
        for each in parameters
    ]


def _plain(default):
    """Only a simple value is the same from one run to the next."""
    if isinstance(default, str | Path):
        return repr(str(default))
    return repr(default) if default is None or isinstance(default, int | float) else "an object"
