"""Every relative link, anchor, source path and module that the docs name exists."""

import re
import tomllib

import pytest

from tests.support.server import ROOT

PAGES = [
    ROOT / "README.md",
    ROOT / "scoring.md",
    *sorted(ROOT.glob("[ce]*/README.md")),
    *sorted(ROOT.glob("docs/*.md")),
]
DEPLOY_FILES = [path for path in sorted(ROOT.glob("deploy/**/*")) if path.suffix in (".yaml", ".example")]
FOLDERS = r"(?:app|agents_house|benchmarks|client|deploy|docs|scripts|static|tests|\.ci)"
# A guide writes the part of a path that the reader chooses in capitals or in angle brackets.
PLACEHOLDER = re.compile(r"[/_.](?!README)[A-Z]{2}|<")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def leads_somewhere(link, folder, page=None):
    path, _, anchor = link.partition("#")
    target = folder / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def is_in_the_source(dotted):
    """A module, or a name that appears in one. It is not imported, which keeps the test quick."""
    path = (ROOT / "client" if dotted.startswith("skill_league") else ROOT).joinpath(*dotted.split("."))
    if path.is_dir() or path.with_suffix(".py").exists():
        return True
    holders = (path.parent.with_suffix(".py"), path.parent / "__init__.py")
    return any(each.exists() and re.search(rf"\b{path.name}\b", each.read_text()) for each in holders)


@each_page
def test_links_and_anchors(page):
    assert [link for link in links(page) if not leads_somewhere(link, page.parent, page)] == []


@pytest.mark.parametrize("file", PAGES + DEPLOY_FILES, ids=lambda file: str(file.relative_to(ROOT)))
def test_source_paths(file):
    # A comment that holds only a path names the new file that an example belongs in.
    text = re.sub(r"^# \S+$", "", file.read_text(), flags=re.MULTILINE)
    named = re.findall(rf"(?<![\w/.-]){FOLDERS}/[\w./*@#<>-]*[\w/*>]", text)
    paths = [path for path in named if not PLACEHOLDER.search(path)]
    assert [path for path in paths if not (any(ROOT.glob(path)) if "*" in path else leads_somewhere(path, ROOT))] == []


@each_page
def test_modules(page):
    named = re.findall(r"(?<![\w/.-])(?:app|agents_house|benchmarks|skill_league)(?:\.\w+)+", page.read_text())
    assert [name for name in named if not PLACEHOLDER.search(name) and not is_in_the_source(name)] == []


def test_the_readme_links_to_every_page():
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - set(links(ROOT / "README.md")) == set()


def test_the_table_of_folders_has_import_linters_layers():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    layers = next(each["layers"] for each in contracts if "app.engine" in each.get("layers", ()))
    enforced = {(str(number), name) for number, layer in enumerate(layers[::-1], 1) for name in layer.split(" | ")}
    table = (ROOT / "docs/architecture.md").read_text().replace("app/", "app.")
    assert set(re.findall(r"^\| (\d+) \| `([\w.]+)`", table, re.MULTILINE)) == enforced
