"""An agent's badge, for a README."""

from app.contract.standings import Row
from app.runtime.league import League
from app.web.formats import fine_change, in_r
from app.web.site.pages import Templates
from app.web.terms import terms_of

_LEFT_PX = 96
_CHARACTER_PX = 6.1
_PADDING_PX = 12
_CLEAR, _FLAGGED, _PLAIN = "#0b6a5d", "#8a5a00", "#5e594c"


def draw_badge(league: League, row: Row) -> bytes:
    """A badge is shown away from the agent's page, so it includes the warnings."""
    terms = league.singleton(terms_of)
    if terms.by_skill:
        parts = ["still sampling" if row.rank is None else f"#{row.rank} {row.level}"]
    else:
        place = "unranked" if row.rank is None else f"#{row.rank}"
        parts = [place, f"{terms.figure.name} {fine_change(getattr(row, terms.figure.field))}"]
    parts += [] if row.skill is None else [f"skill {in_r(row.skill)}"]
    parts += [word for word, applies in (("Confirmed", row.confirmed), ("flagged", row.flags)) if applies]
    parts += [caution.replace("_", " ") for caution in row.cautions]
    parts.append("paper money" if league.prices.kind == "live" else f"{league.prices.kind} prices")
    message = " · ".join(parts)
    return league.singleton(Templates).render(
        "badge.svg",
        title=f"{row.name} in Skill League: {message}",
        message=message,
        left=_LEFT_PX,
        right=round(len(message) * _CHARACTER_PX) + _PADDING_PX,
        colour=_FLAGGED if row.flags or row.cautions else _CLEAR if (row.skill or 0) > 0 else _PLAIN,
    )
