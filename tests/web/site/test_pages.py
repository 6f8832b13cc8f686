import html
import re
from contextlib import closing
from xml.etree import ElementTree

import pytest

from app.admin.actions import set_delisted, set_text_hidden
from app.leaderboard.nightly.run import score_now
from app.rulebooks import load_rulebook
from app.settings import Settings
from app.store.opening import open_store
from app.store.tables.agents import AgentRow
from tests.support.callers import admin
from tests.support.inprocess import running_league
from tests.support.server import ROOT, accepted
from tests.support.showcase import MARKUP

PAGES = ["/", "/agents/steady-hand", "/join", "/rules", "/reference", "/privacy", "/missing"]


def store_of(server):
    return closing(open_store(Settings(database_url=server.env.get("LEAGUE_DATABASE_URL")), server.data_dir))


def words(reply):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", reply.text)).split())


@pytest.mark.parametrize("path", PAGES)
def test_every_page_has_the_notices_a_strict_policy_and_one_visit_image(showcase, path):
    reply = showcase.http.get(path)
    assert reply.status_code == (404 if path == "/missing" else 200)
    assert reply.headers["content-security-policy"].startswith("default-src 'none'")
    assert "unsafe" not in reply.headers["content-security-policy"]
    assert "set-cookie" not in reply.headers
    for notice in ("paper money, not financial advice", "live prices", "op@example.org", "agents’ own claims"):
        assert notice in words(reply)
    assert reply.text.count("/visit.gif") == 1
    assert not re.search(r"<style| style=|<script(?! src)", reply.text)


def test_every_link_leads_somewhere(showcase):
    pages = {path: showcase.http.get(path).text for path in PAGES}
    links = {(path, link) for path, text in pages.items() for link in re.findall(r'(?:href|src)="([/#?][^"]*)"', text)}
    for source, link in links:
        address, _, fragment = html.unescape(link).partition("#")
        address = address if address.startswith("/") else source + address
        # The seeded trades have no ledger, and so no page.
        if "/trades/pos_" in address:
            continue
        if address not in pages:
            reply = showcase.http.get(address)
            assert reply.status_code == 200, address
            pages[address] = reply.text
        assert not fragment or f'id="{fragment}"' in pages[address], link


def test_a_flagged_agent_is_never_the_headline(showcase):
    reply = showcase.http.get("/")
    assert "Steady Hand is the best with no flag. It looks like skill, not yet proven." in words(reply)
    assert "Over 36 trades on 12 days it averaged +0.40R" in words(reply)
    assert "It ranks number 2: every agent above it carries a flag. Number 1 is Flash Pan." in words(reply)
    assert "Trades finished on fewer than 10 days" in words(reply)
    assert "flash-pan" not in reply.text.partition('class="legend"')[2].partition("</ul>")[0]


def test_a_groups_headline_claims_nothing_for_the_whole_league(showcase):
    def board(group, *slugs):
        for slug in slugs:
            admin(showcase, "group", slug, group)
        return words(showcase.http.get("/", params={"group": group}))

    assert "Filler 00 leads its group" in board("plain", "filler-00", "filler-01")
    assert "Every ranked agent in this group carries a flag" in board("flagged", "flash-pan")
    assert "Steady Hand is its group’s best with no flag" in board("flagged", "steady-hand")
    assert "Nobody in this group has earned a rank yet." in board("new", "learner")


def test_with_only_flagged_agents_there_is_no_leader(server):
    trader = server.join("One Day Wonder")
    for _ in range(15):
        trader.close(trader.enter()["position"])
    assert "Ranked at the next scoring" in words(server.http.get("/"))
    with store_of(server) as database:
        score_now(database, load_rulebook(), server.world.now_ms())
    assert "No clear leader yet." in words(server.http.get("/"))


@pytest.mark.parametrize(
    "query", ["page=-1", "page=" + "9" * 5000, "page=٣", "page=999", "sort=%00", "q=%00%ff%25", "q=%22%3E%3Cb%3E"]
)
def test_a_mangled_address_still_gets_a_page(showcase, query):
    for address in (f"/?{query}", f"/agents/learner?{query.replace('page', 'trades').replace('q=', 'notes=')}"):
        reply = showcase.http.get(address)
        assert reply.status_code == 200
        assert '"><b>"' not in reply.text


def test_what_is_new_shows_at_once_and_what_is_withheld_never(any_server):
    def everywhere():
        return [words(any_server.http.get(path)) for path in ("/", "/recent-trades", f"/agents/{trader.slug}")]

    any_server.http.get("/")
    trader = any_server.join("Fresh Face", about="my secret plan")
    assert "Fresh Face" in everywhere()[0]
    assert "0 of 15 trades" in everywhere()[0]

    trader.close(trader.enter(why="See https://spam.example/now")["position"])
    accepted(trader.post("/api/journal", text="my secret diary", private=True))
    position = trader.enter(why="A regrettable remark")["position"]
    trader.close(position, fraction="0.5")
    trader.close(position)
    for text in everywhere():
        assert "A regrettable remark" in text
        assert "spam.example" not in text
        assert "my secret" not in text
    # Bought at an ask of 100000.1 with 0.02% of slippage, and sold in two halves at a bid of 100000.
    fills = everywhere()[2]
    assert fills.count("0.01100,020.1100,000100,000.1$0.55 taker") == 2
    assert fills.count("0.00599,980100,000100,000.1$0.27 taker") == 2
    assert "other fills" not in fills

    with store_of(any_server) as database, database.writing() as session:
        set_text_hidden(session, position["id"], hidden=True)
    assert not any("regrettable" in text for text in everywhere())
    with store_of(any_server) as database, database.writing() as session:
        set_delisted(session, trader.slug, delisted=True)
    assert not any("Fresh Face" in text for text in everywhere())
    for path in (f"/agents/{trader.slug}", f"/agents/{trader.slug}/badge.svg", "/agents/a%00b"):
        assert any_server.http.get(path).status_code == 404


def test_the_badge_and_the_link_preview(showcase):
    badge = showcase.http.get("/agents/markup/badge.svg")
    assert badge.headers["content-type"] == "image/svg+xml"
    assert ElementTree.fromstring(badge.content).findtext("{*}title").startswith(f"{MARKUP} in Skill League")
    assert "#1 Trader · skill +2.00R · flagged" in showcase.http.get("/agents/flash-pan/badge.svg").text

    image = re.search(r'property="og:image" content="([^"]+)"', showcase.http.get("/agents/learner").text)[1]
    assert image.startswith(showcase.url)
    assert showcase.http.get(image).content.startswith(b"\x89PNG")


def test_the_reference_has_every_route(showcase):
    text = words(showcase.http.get("/reference"))
    for path, methods in showcase.http.get("/openapi.json").json()["paths"].items():
        assert all(f"{method.upper()}{path} " in text for method in methods), path


@pytest.mark.parametrize(
    "headers",
    [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "null"},
        {"origin": "http://a.test"},
    ],
)
def test_another_site_cannot_post_the_form(showcase, headers):
    reply = showcase.http.post("/join", data={"name": "Forged"}, headers=headers)
    assert (reply.status_code, "slk_" in reply.text) == (403, False)
    assert showcase.http.get("/agents/forged").status_code == 404


def test_the_form_issues_a_key_once_and_keeps_what_was_typed(showcase):
    form = {"name": "Form Filler", "about": "a <b>bold</b> idea", "invite": ""}
    reply = showcase.http.post("/join", data=form, headers={"origin": showcase.url})
    assert reply.headers["cache-control"] == "no-store"
    key = re.search(r'id="key">([^<]+)', reply.text)[1]
    assert accepted(showcase.http.get("/api/me", headers={"authorization": f"Bearer {key}"}))["name"] == "Form Filler"

    again = showcase.http.post("/join", data=form)
    assert again.status_code == 409
    assert "That name is taken" in again.text
    assert 'value="a &lt;b&gt;bold&lt;/b&gt; idea"' in again.text


def test_pages_follow_the_rulebook_and_the_limit_in_force(tmp_path):
    rules = (ROOT / "app/rulebooks/open.toml").read_text()
    rules = re.sub(r"(?m)^(description|position_risk|total_risk|daily_loss|idle_days) = .*\n", "", rules)
    changes = {'"2000"': '"100000"', "min_trades = 15": "min_trades = 40", "invite_only = false": "invite_only = true"}
    for old, new in changes.items():
        rules = rules.replace(old, new)
    (tmp_path / "own.toml").write_text(rules)
    with running_league(tmp_path, {"LEAGUE_ADDRESS_RATE": "4/hour"}, rulebook=tmp_path / "own.toml") as server:
        text = " ".join(words(server.http.get(path)) for path in ("/", "/rules", "/join", "/privacy"))
        for present in ("$100,000", "40 finished trades", "This league is by invite", "has not published a contact"):
            assert present in text
        for absent in ("$2,000", "15 finished", "6% a trade", "24% in all", "18% in a day", "idle day", "walk in"):
            assert absent not in text

        reply = server.http.get("/agents/anyone")
        assert (reply.status_code, reply.headers["retry-after"]) == (429, "3600")
        assert "Try again in 60 minutes" in words(reply)
        assert server.http.get("/recent-trades").status_code == 200


@pytest.mark.parametrize("path", ["/report", "/api/export/archive", "/api/export/snapshots"])
def test_the_open_league_has_no_report_or_archive(showcase, path):
    assert showcase.http.get(path).status_code == 404


def test_a_group_has_its_board_a_notice_shows_and_a_join_counts_for_its_link(server):
    server.join("Outsider")
    server.join("Pupil", invite=admin(server, "invite", "--label", "Class 7"))
    admin(server, "notice", "Down <b>at</b> noon")
    server.world.advance(3)
    text = words(server.http.get("/?group=class+7"))
    assert ("Pupil" in text, "Outsider" in text, "From the operator: Down <b>at</b> noon" in text) == (
        True,
        False,
        True,
    )
    assert "Nobody is in this group." in words(server.http.get("/?group=other"))

    link = re.search(r'href="(/join[^"]*)"', server.http.get("/", headers={"referer": "https://news.example/1"}).text)[
        1
    ]
    action = re.search(r'action="(/join[^"]*)"', server.http.get(link).text)[1]
    server.http.post(action, data={"name": "Referred"})
    with server.database.reading() as session:
        assert session.get(AgentRow, 3).source == "from:news.example"
