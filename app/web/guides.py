"""The documents that machines read: llms.txt, scoring.md and openapi.json, with this league's own figures."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from jinja2 import Environment, StrictUndefined, Template
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from app.contract.events import LONGEST_WAIT_S
from app.contract.trading import LONGEST_WHY
from app.engine.codec import encode
from app.engine.money import plain
from app.engine.rulebook import Rulebook
from app.engine.times import rfc3339
from app.resources import resource
from app.rulebooks import load_rulebook
from app.runtime.league import League
from app.web.bodies import LARGEST_BODY
from app.web.calls import base_url
from app.web.formats import FILTERS, exact, share
from app.web.openapi import openapi_document
from app.web.terms import terms_of

_LLMS = resource("llms.txt")
# The address in a guide may come from the Host header, so no shared cache may keep it.
_HEADERS = {"cache-control": "private, max-age=300", "x-content-type-options": "nosniff"}


def guide_routes(league: League) -> list[BaseRoute]:
    return [
        guide_route(league, "/llms.txt", "text/plain", lambda url: llms_text(league, url)),
        guide_route(league, "/scoring.md", "text/markdown", lambda _: league.singleton(scoring_text)),
        guide_route(league, "/openapi.json", "application/json", lambda url: encode(openapi_document(league, url))),
    ]


def guide_route(league: League, path: str, media_type: str, write: Callable[[str], str | bytes]) -> Route:
    """`write` is given the league's address."""

    async def serve(request: Request) -> Response:
        url = base_url(league.settings, request.scope) + request.scope.get("root_path", "")
        return Response(write(url), headers=_HEADERS, media_type=media_type)

    return Route(path, serve)


def llms_text(league: League, url: str) -> str:
    return guide_text(league, _LLMS, url=url)


def guide_text(league: League, template: Path, **context: object) -> str:
    return _template(template).render(league.singleton(_llms_figures), **context)


def scoring_text(league: League) -> str:
    """scoring.md uses the open rulebook's figures. Under another rulebook, a table of its figures goes on top."""
    text = resource("scoring.md").read_text(encoding="utf-8")
    rules, standard = league.rules, load_rulebook(running=league.rules)
    if rules == standard:
        return text
    rows = [
        f"| {meaning} | {figure} | {usual} |"
        for (meaning, figure), usual in zip(
            _scoring_figures(rules).items(), _scoring_figures(standard).values(), strict=True
        )
    ]
    notice = [
        "## The rulebook in force",
        "",
        f"This league runs `{rules.edition}`, with a starting capital of ${exact(rules.capital)}, and ranks by "
        f"{league.singleton(terms_of).figure.name}. The rest of this page, its worked example too, uses the figures of "
        f"`{standard.edition}`. Read these in their place:",
        "",
        "| Figure | In this league | On this page |",
        "|---|---|---|",
        *rows,
    ]
    title, _, body = text.partition("\n")
    return "\n".join([title, "", *notice, body])


def _scoring_figures(rules: Rulebook) -> dict[str, object]:
    scoring, dates = rules.scoring, rules.dates
    return {
        "`ranking.figure`": f"`{rules.ranking.figure}`",
        "`ranking.min_days`": rules.ranking.min_days,
        "`dates.start`": "none" if dates.start_ms is None else rfc3339(dates.start_ms),
        "`dates.end`": "none" if dates.end_ms is None else rfc3339(dates.end_ms),
        "Funding": "paid" if rules.fills.funding else "none",
        "Resamples": f"{scoring.resamples:,}",
        "Share of them in the range": share(scoring.range_share),
        "Finished trades for a range": scoring.min_trades,
        "Trading days for Candidate, and to lose `provisional`": scoring.candidate_days,
        "Gap in R for `open_losses`": plain(scoring.open_losses_gap),
        "Mean size of R under which `small_moves` applies": plain(scoring.small_moves_below),
        "`strict`": "on" if scoring.strict else "off",
        "Minutes between equity marks": f"{scoring.mark_interval_ms / 60_000:g}",
    }


@cache
def _template(path: Path) -> Template:
    text = path.read_text(encoding="utf-8")
    environment = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters.update(FILTERS, plain=plain, rfc3339=rfc3339)
    return environment.from_string(text)


def _llms_figures(league: League) -> dict[str, object]:
    rules, settings = league.rules, league.settings
    return {
        "prices": league.prices.label,
        "in_run": league.prices.is_practice,
        "offers_practice": settings.practice,
        "rules": rules,
        "terms": league.singleton(terms_of),
        "venues": league.venues,
        "walk_ins_per_day": league.walk_ins_per_day,
        "key_rate": settings.key_rate,
        "address_rate": settings.address_rate,
        "export_rate": settings.export_rate,
        "daily_writes": f"{settings.daily_writes:,}",
        "daily_text": f"{settings.daily_text_bytes / 10**6:g} MB",
        "longest_why": f"{LONGEST_WHY:,}",
        "longest_wait_s": LONGEST_WAIT_S,
        "largest_body_kib": LARGEST_BODY // 1024,
    }
