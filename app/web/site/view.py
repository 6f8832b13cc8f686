"""The leaderboard's sort, filters and page, from the query string. A bad value falls back to its default."""

from typing import Self
from urllib.parse import parse_qsl, urlencode

from msgspec import Struct
from msgspec.structs import asdict, replace

from app.contract.standings import GetLeaderboard, Sort
from app.leaderboard.cache import LOWEST_FIRST

PAGE_ROWS = 25
LONGEST_SEARCH = 60
SORTS: dict[Sort, str] = {
    "rank": "Rank",
    "skill": "Skill score",
    "timing": "Timing",
    "return": "Return",
    "average_r": "Average R",
    "evidence": "Evidence",
    "trades": "Trades",
    "crowd": "Crowd",
    "joined": "Newest",
    "name": "Name",
}


class View(Struct, frozen=True):
    sort: Sort = "rank"
    reverse: bool = False
    search: str = ""
    hide_flagged: bool = False
    hide_house: bool = False
    group: str | None = None
    page: int = 1

    @classmethod
    def of(cls, query: bytes) -> Self:
        if not query:
            return cls()
        given = dict(parse_qsl(query.decode(errors="replace")))
        return cls(
            sort=next((sort for sort in SORTS if sort == given.get("sort")), "rank"),
            reverse=is_on(given.get("reverse")),
            search=_one_line(given.get("q", "")),
            group=_one_line(given.get("group", "")) or None,
            hide_flagged=is_on(given.get("hide_flagged")),
            hide_house=is_on(given.get("hide_house")),
            page=whole_number(given.get("page")) or 1,
        )

    @property
    def is_ascending(self) -> bool:
        return (self.sort in LOWEST_FIRST) != self.reverse

    def link(self, *, sort: Sort | None = None, page: int = 1) -> str:
        """Asking again for the present sort reverses it."""
        view = self if sort is None else replace(self, sort=sort, reverse=sort == self.sort and not self.reverse)
        fields = {
            "group": view.group,
            "q": view.search,
            "sort": view.sort != "rank" and view.sort,
            "reverse": int(view.reverse),
            "hide_flagged": int(view.hide_flagged),
            "hide_house": int(view.hide_house),
            "page": page > 1 and page,
        }
        query = urlencode({name: value for name, value in fields.items() if value})
        return f"/?{query}#board" if query else "/#board"

    def rows(self, start: int, limit: int) -> GetLeaderboard:
        """The query for some rows in this view. It ignores `page` and `reverse`."""
        return GetLeaderboard.model_construct(**asdict(self), cursor=str(start), limit=limit)


def whole_number(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdigit() and len(text) <= 12 else None


def is_on(text: str | None) -> bool:
    return text not in (None, "0", "false")


def _one_line(text: str) -> str:
    return " ".join(text.replace("\0", " ").split())[:LONGEST_SEARCH]
