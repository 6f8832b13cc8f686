"""The leaderboard's sort, filters and page, from the query string. A bad value falls back to its default."""

from typing import Self
from urllib.parse import parse_qsl, urlencode

from msgspec import Struct
from msgspec.structs import asdict, replace

from app.contract.standings import GetLeaderboard, Sort

PAGE_ROWS = 25
LONGEST_SEARCH = 60
SORTS: dict[Sort, str] = {
    "rank": "Rank",
    "skill": "Skill score",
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
    search: str = ""
    hide_flagged: bool = False
    hide_house: bool = False
    page: int = 1

    @classmethod
    def of(cls, query: bytes) -> Self:
        if not query:
            return cls()
        given = dict(parse_qsl(query.decode(errors="replace")))
        return cls(
            sort=next((sort for sort in SORTS if sort == given.get("sort")), "rank"),
            search=" ".join(given.get("q", "").replace("\0", " ").split())[:LONGEST_SEARCH],
            hide_flagged=given.get("hide_flagged", "0") not in ("0", "false"),
            hide_house=given.get("hide_house", "0") not in ("0", "false"),
            page=whole_number(given.get("page")) or 1,
        )

    def link(self, *, sort: Sort | None = None, page: int = 1) -> str:
        view = replace(self, sort=sort or self.sort)
        fields = {
            "q": view.search,
            "sort": view.sort != "rank" and view.sort,
            "hide_flagged": int(view.hide_flagged),
            "hide_house": int(view.hide_house),
            "page": page > 1 and page,
        }
        query = urlencode({name: value for name, value in fields.items() if value})
        return f"/?{query}#board" if query else "/#board"

    def rows(self, start: int, limit: int) -> GetLeaderboard:
        """The query for some rows in this view. It has no `page`, and ignores it."""
        return GetLeaderboard.model_construct(**asdict(self), cursor=str(start), limit=limit)


def whole_number(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdigit() and len(text) <= 12 else None
