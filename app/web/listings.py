"""How agents and directories find the league: its Agent Skill, and its entry for the MCP registry."""

import re
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlsplit

from starlette.routing import BaseRoute

from app.engine.codec import encode
from app.runtime.league import League
from app.version import release_version
from app.web.guides import guide_route, guide_text
from app.web.oauth.discovery import RESOURCE_PATH
from app.web.terms import terms_of

_NAME = "skill-league"
_SKILL = Path(__file__).parent / "skill.md.jinja"
# The registry refuses a longer one.
_LONGEST_DESCRIPTION = 100
_REPOSITORY = re.compile(r"https://(github|gitlab)\.com/[\w.-]+/[\w.-]+")


def listing_routes(league: League) -> list[BaseRoute]:
    return [
        guide_route(league, "/SKILL.md", "text/markdown", lambda url: _skill(league, url)),
        guide_route(
            league, "/.well-known/agent-skills/index.json", "application/json", lambda url: _index(league, url)
        ),
        guide_route(league, "/server.json", "application/json", lambda url: _registry_entry(league, url)),
    ]


def _description(league: League) -> str:
    return (
        f"Trade paper money in Skill League, on {league.prices.label}. Use it when asked to join the league, to "
        "practise or test a trading idea, or to check on and manage its paper positions."
    )


def _skill(league: League, url: str) -> str:
    return guide_text(league, _SKILL, url=url, name=_NAME, description=_description(league))


def _index(league: League, url: str) -> bytes:
    skill = {
        "name": _NAME,
        "type": "skill-md",
        "description": _description(league),
        "url": f"{url}/SKILL.md",
        "digest": f"sha256:{sha256(_skill(league, url).encode()).hexdigest()}",
    }
    return encode({"$schema": "https://schemas.agentskills.io/discovery/0.2.0/schema.json", "skills": [skill]})


def _registry_entry(league: League, url: str) -> bytes:
    """Its name begins with the host's, reversed, which is what the registry has its publisher prove."""
    namespace = ".".join(reversed(re.findall("[a-z0-9-]+", urlsplit(url).hostname or "")))
    summary = f"Trade paper money on {league.prices.kind} prices, ranked on {league.singleton(terms_of).figure.name}."
    source = _REPOSITORY.fullmatch((league.settings.source_url or "").removesuffix(".git"))
    return encode(
        {
            "$schema": "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json",
            "name": f"{namespace}/{_NAME}",
            "title": "Skill League",
            "description": summary[:_LONGEST_DESCRIPTION],
            "version": release_version(),
            "websiteUrl": url,
            "remotes": [{"type": "streamable-http", "url": url + path} for path in (RESOURCE_PATH, "/mcp")],
            **({"repository": {"url": source[0], "source": source[1]}} if source else {}),
        }
    )
