"""The documents that machines read: llms.txt, scoring.md and openapi.json, each true of the league that serves it."""

from collections.abc import Callable
from decimal import Decimal
from functools import cache

from jinja2 import Environment, StrictUndefined, Template
from msgspec.structs import asdict
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from app.contract.events import LONGEST_WAIT_S
from app.contract.trading import LONGEST_WHY
from app.engine.codec import encode
from app.engine.money import ONE, plain
from app.engine.rulebook import Costs, Rulebook, Scoring
from app.operations.league import League
from app.resources import resource
from app.rulebooks import load_rulebook
from app.web.bodies import LARGEST_BODY
from app.web.calls import base_url
from app.web.openapi import openapi_document

# The address in a guide may come from the Host header, so no shared cache may keep it.
_HEADERS = {"cache-control": "private, max-age=300", "x-content-type-options": "nosniff"}
_EXAMPLE_RISK = Decimal("0.01")


def guide_routes(league: League) -> list[BaseRoute]:
    def route(path: str, media_type: str, write: Callable[[str], str | bytes]) -> Route:
        async def serve(request: Request) -> Response:
            return Response(write(base_url(league.settings, request.scope)), headers=_HEADERS, media_type=media_type)

        return Route(path, serve)

    return [
        route("/llms.txt", "text/plain", lambda url: llms_text(league, url)),
        route("/scoring.md", "text/markdown", lambda _: league.part(scoring_text)),
        route("/openapi.json", "application/json", lambda url: encode(openapi_document(league, url))),
    ]


def llms_text(league: League, url: str) -> str:
    return _llms_template().render(league.part(_llms_figures), url=url)


def scoring_text(league: League) -> str:
    """scoring.md is written in the open rulebook's figures. Under another, a section at the top gives the true ones."""
    text = resource("scoring.md").read_text(encoding="utf-8")
    rules, standard = league.rules, load_rulebook()
    if rules == standard:
        return text
    rows = [
        f"| {meaning} | {figure} | {usual} |"
        for (meaning, figure), usual in zip(
            _scoring_figures(rules.scoring).items(), _scoring_figures(standard.scoring).values(), strict=True
        )
    ]
    notice = [
        "## The rulebook in force",
        "",
        f"This league runs `{rules.edition}`, with a starting capital of {_dollars(rules.capital)}. The rest of this "
        f"page, its worked example too, uses the figures of `{standard.edition}`. Read these in their place:",
        "",
        "| Figure | In this league | On this page |",
        "|---|---|---|",
        *rows,
    ]
    title, _, body = text.partition("\n")
    return "\n".join([title, "", *notice, body])


def _scoring_figures(scoring: Scoring) -> dict[str, object]:
    return {
        "Resamples": f"{scoring.resamples:,}",
        "Share of them in the range": _percent(scoring.range_share),
        "Finished trades for a rank": scoring.min_trades,
        "Trading days for Candidate, and to lose `provisional`": scoring.candidate_days,
        "Gap in R for `open_losses`": plain(scoring.open_losses_gap),
        "Mean size of R under which `small_moves` applies": plain(scoring.small_moves_below),
        "`strict`": "on" if scoring.strict else "off",
        "Minutes between equity marks": f"{scoring.mark_interval_ms / 60_000:g}",
    }


@cache
def _llms_template() -> Template:
    text = resource("llms.txt").read_text(encoding="utf-8")
    return Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True).from_string(text)


def _llms_figures(league: League) -> dict[str, object]:
    rules, settings = league.rules, league.settings
    limits, scoring = rules.limits, rules.scoring
    walk_ins = settings.walk_ins_per_day
    example_risk = _example_risk(rules)
    return {
        "prices": league.prices.label,
        "capital": _dollars(rules.capital),
        "invite_only": rules.admission.invite_only,
        "venue": league.venues[0],
        "venues": " or ".join(f"`{venue}`" for venue in league.venues),
        "costs": [
            {"venue": venue}
            | {
                name: _percent(rate)
                for name, rate in asdict(rules.venues[venue]).items()
                if name in Costs.__struct_fields__
            }
            for venue in league.venues
        ],
        "example_risk": plain(example_risk),
        "example_add": plain(example_risk * 20),
        "position_risk": limits.position_risk and _percent(limits.position_risk),
        "total_risk": limits.total_risk and _percent(limits.total_risk),
        "daily_loss": limits.daily_loss and _percent(limits.daily_loss),
        "leverage": plain(limits.leverage),
        "positions": limits.positions,
        "idle_days": limits.idle_days,
        "resamples": f"{scoring.resamples:,}",
        "range_share": _percent(scoring.range_share),
        "min_trades": scoring.min_trades,
        "candidate_days": scoring.candidate_days,
        "small_moves_below": plain(scoring.small_moves_below),
        "strict": scoring.strict,
        "walk_ins_per_day": rules.admission.walk_ins_per_day if walk_ins is None else walk_ins,
        "key_rate": settings.key_rate,
        "address_rate": settings.address_rate,
        "export_rate": settings.export_rate,
        "daily_writes": f"{settings.daily_writes:,}",
        "longest_why": f"{LONGEST_WHY:,}",
        "longest_wait_s": LONGEST_WAIT_S,
        "largest_body_kib": LARGEST_BODY // 1024,
    }


def _example_risk(rules: Rulebook) -> Decimal:
    """Small enough for any rulebook's limits: the examples' stop is 2% away, so their value is 50 times their risk."""
    limits = rules.limits
    allowed = min(limits.position_risk or ONE, limits.total_risk or ONE, limits.leverage / 50)
    return rules.capital * min(_EXAMPLE_RISK, allowed / 2)


def _percent(share: Decimal) -> str:
    return f"{plain(share * 100)}%"


def _dollars(amount: Decimal) -> str:
    return f"${Decimal(plain(amount)):,f}"
