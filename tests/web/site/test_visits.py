import html
import re
from collections import Counter
from contextlib import closing

import pytest

from app.engine.times import DAY_MS
from app.settings import Settings
from app.store.opening import open_store
from app.store.queries.visits import OTHER, VALUES_PER_DAY, Tally, add_visits, daily_visits


@pytest.fixture
def database(tmp_path, database_url):
    with closing(open_store(Settings(database_url=database_url), tmp_path)) as database:
        yield database


def test_page_views_become_daily_totals(server):
    def view(path, referer, agent="Mozilla/5.0 (X11; Linux)"):
        page = server.http.get(path, headers={"referer": referer})
        pixel = html.unescape(re.search(r'src="(/visit\.gif[^"]*)"', page.text)[1])
        assert server.http.get(pixel, headers={"user-agent": agent}).content.startswith(b"GIF89a")

    view("/?ref=Launch", "https://www.News.example/item?id=7", "Mozilla/5.0 (iPhone) Mobile/15E148")
    view("/rules", f"{server.url}/")
    view("/?ref=%22%3E%3Cscript%3E", "http://192.0.2.7/")
    view("/?ref=192.0.2.7", "http://[broken")
    server.http.get("/visit.gif?page=invented&from=spam.example")
    assert server.stop() == 0

    with closing(open_store(Settings(), server.data_dir)) as database, database.reading() as session:
        days = daily_visits(session, 0)

    def total(aspect):
        return sum((Counter(getattr(day, aspect)) for day in days), Counter())

    assert total("pages") == {"leaderboard": 3, "rules": 1}
    assert total("devices") == {"desktop": 3, "phone": 1}
    assert (total("referrers"), total("refs")) == ({"news.example": 1}, {"launch": 1})


def test_a_day_names_only_so_many_tags_and_loses_no_view(database):
    for batch in range(3):
        with database.writing() as session:
            tags = {Tally(DAY_MS, "ref", f"tag-{batch}-{number}"): 1 for number in range(VALUES_PER_DAY)}
            add_visits(session, tags | {Tally(DAY_MS, "ref", "real"): 5, Tally(0, "page", "join"): 2})
    with database.reading() as session:
        today, yesterday = daily_visits(session, 0)
        assert daily_visits(session, DAY_MS) == [today]
    assert (len(today.refs), sum(today.refs.values())) == (VALUES_PER_DAY + 1, 3 * (VALUES_PER_DAY + 5))
    assert (today.refs["real"], today.refs[OTHER]) == (15, 2 * VALUES_PER_DAY + 1)
    assert (yesterday.views, yesterday.pages) == (6, {"join": 6})
