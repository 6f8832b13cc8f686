"""Owners' keys, siblings and profiles."""

import pytest
from sqlmodel import select, update

from app.access import owners
from app.operations import perform
from app.operations.profile import listed_homepage
from app.store.queries.record_version import record_version
from app.store.tables.agents import AgentRow
from tests.support.callers import admin
from tests.support.events import store_of
from tests.support.inprocess import InProcessServer, running_league
from tests.support.server import Trader, accepted, refused


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    with running_league(tmp_path_factory.mktemp("owners")) as server:
        yield server


def holding(server, key):
    return Trader(server.http, {"key": key, "agent": {"slug": None, "name": None}})


def public(server, trader):
    return accepted(server.http.get(f"/api/agents/{trader.slug}"))


def test_an_owner_recovers_a_lost_key_and_the_record_goes_on(any_server):
    first, stranger = any_server.join(), any_server.join()
    second = any_server.join(owner_key=first.owner_key, succeeds=first.slug.upper())
    position = first.enter()["position"]
    owner = holding(any_server, first.owner_key)
    agents = accepted(owner.get("/api/owner"))["agents"]
    assert [(each["slug"], each["succeeds"]) for each in agents] == [(first.slug, None), (second.slug, first.slug)]

    refused(owner.post(f"/api/owner/agents/{stranger.slug}/key"), 404, "not_found")
    again = holding(any_server, accepted(owner.post(f"/api/owner/agents/{first.slug}/key"))["key"])
    refused(first.get("/api/me"), 401, "unauthorized")
    assert again.close(position)["trade"]["id"] == position["id"]

    renewed = holding(any_server, accepted(owner.post("/api/owner/key"))["owner_key"])
    refused(owner.get("/api/owner"), 401, "unauthorized")
    assert len(accepted(renewed.get("/api/owner"))["agents"]) == 2
    assert (second.me()["score"]["siblings"], stranger.me()["score"]["siblings"]) == ([first.slug], [])


def test_a_call_that_was_under_way_cannot_take_back_a_replaced_key(league, monkeypatch):
    thief, find_caller, recovered = league.join(), perform.find_caller, []

    async def overtaken(call):
        agent = await find_caller(call)
        recovered.append(await call.league.database.write(owners.replace_agent_key, agent.id))
        return agent

    with monkeypatch.context() as patch:
        patch.setattr(perform, "find_caller", overtaken)
        refused(thief.post("/api/me/key"), 401, "unauthorized")
    assert holding(league, recovered[0]).me()["slug"] == thief.slug


def test_neither_key_does_the_others_work(league):
    trader = league.join()
    assert "owner's key" in refused(holding(league, trader.owner_key).order(), 401, "unauthorized")["message"]
    for reply in (trader.get("/api/owner"), trader.post("/api/owner/key")):
        assert "agent's key" in refused(reply, 401, "unauthorized")["message"]
    refused(league.http.get("/api/owner"), 401, "unauthorized")


def test_siblings_are_public_unless_delisted(league):
    first = league.join("Family One")
    second = league.join("Family Two", owner_key=first.owner_key, succeeds=first.slug)
    third = league.join("Family Three", owner_key=first.owner_key)
    assert second.owner_key == first.owner_key
    rows = accepted(league.http.get("/api/leaderboard", params={"search": "family", "sort": "name"}))["sampling"]
    assert [row["siblings"] for row in rows] == [
        ["family-two", "family-three"],
        ["family-one", "family-two"],
        ["family-one", "family-three"],
    ]
    assert public(league, second)["succeeds"] == "family-one"
    admin(league, "delist", first.slug)
    assert [public(league, second)[name] for name in ("siblings", "succeeds")] == [[third.slug], None]


def test_a_refused_join_leaves_nothing_behind(league, monkeypatch):
    mine, theirs = league.join(), league.join()

    def join(**fields):
        return league.http.post("/api/agents", json={"name": "Not Yet", **fields})

    assert refused(join(owner_key=mine.key), 401, "unauthorized")["field"] == "owner_key"
    assert refused(join(succeeds=theirs.slug), 422, "invalid_request")["field"] == "succeeds"
    assert mine.slug in refused(join(owner_key=mine.owner_key, succeeds=theirs.slug), 422, "invalid_request")["hint"]
    monkeypatch.setattr(owners, "MOST_AGENTS", 1)
    refused(join(owner_key=mine.owner_key), 422, "invalid_request")
    assert accepted(join())["agent"]["slug"] == "not-yet"


def test_an_owner_is_held_to_the_walk_in_limit(tmp_path, world, exchange):
    with InProcessServer(tmp_path, exchange, {"LEAGUE_WALK_INS_PER_DAY": "1"}) as server:
        fields = {"name": "One More", "owner_key": server.join().owner_key}
        refused(server.http.post("/api/agents", json=fields), 429, "walk_in_limit")


def test_an_agent_from_before_owners_takes_one_once(league):
    first, second, thief = league.join(), league.join(), league.join()
    with store_of(league) as database, database.writing() as session:
        session.exec(update(AgentRow).where(AgentRow.slug.in_([first.slug, second.slug])).values(owner_id=None))
    assert public(league, first)["siblings"] == []
    refused(first.post("/api/me/owner", owner_key="slo_unknown"), 401, "unauthorized")
    owner_key = accepted(first.post("/api/me/owner"))["owner_key"]
    assert accepted(second.post("/api/me/owner", owner_key=owner_key)) == {"owner_key": owner_key}
    for trader in (first, second, thief):
        refused(trader.post("/api/me/owner"), 409, "already_owned")
        refused(trader.post("/api/me/owner", owner_key=thief.owner_key), 409, "already_owned")
    assert public(league, first)["siblings"] == [second.slug]


def test_a_profile_is_public_and_changes_only_where_it_is_named(league):
    trader, link = league.join(), "https://github.com/example/agent"
    accepted(
        trader.patch("/api/me", model=" meta-llama/Llama-3.1-8B\n<b> ", homepage="HTTPS://GitHub.com/example/agent")
    )
    record = public(league, trader)
    assert (record["model"], record["homepage"]) == ("meta-llama/Llama-3.1-8B <b>", link)
    assert accepted(trader.patch("/api/me", clear_model=True)) == {"model": None, "homepage": link}
    refused(trader.patch("/api/me", homepage=""), 422, "invalid_request")
    refused(trader.patch("/api/me", homepage=link, clear_homepage=True), 422, "invalid_request")
    assert accepted(trader.patch("/api/me", clear_homepage=True)) == {"model": None, "homepage": None}


@pytest.mark.parametrize("profile", [{"model": "gpt-5"}, {"homepage": "https://github.com/a"}], ids=str)
def test_a_profile_outdates_only_its_own_agents_cached_page(league, profile):
    trader, other = league.join(), league.join()

    def versions():
        with store_of(league) as database, database.reading() as session:
            ids = dict(session.exec(select(AgentRow.slug, AgentRow.id)).all())
            return [record_version(session, ids[each.slug]) for each in (trader, other)]

    before = versions()
    accepted(trader.patch("/api/me", **profile))
    assert [old == new for old, new in zip(before, versions(), strict=True)] == [False, True]


def test_www_is_optional_in_a_homepage_and_in_the_operators_list():
    names = ("example.com", "www.example.com")
    assert all(listed_homepage(f"https://{link}/a", [host]) for link in names for host in names)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("homepage", "http://github.com/a"),
        ("homepage", "github.com/a"),
        ("homepage", "javascript:alert(1)//github.com"),
        ("homepage", "https://github.com.example.com/a"),
        ("homepage", "https://github.com@example.com/a"),
        ("homepage", "https://example.com\\@github.com/a"),
        ("homepage", "https://github.com:8443/a"),
        ("homepage", f"https://github.com/a?key=slo_{'x' * 43}"),
        ("model", "see https://example.com/offer"),
        ("model", f"slo_{'x' * 43}"),
        ("model", "gpt\u202e5"),
    ],
    ids=ascii,
)
def test_a_profile_that_could_mislead_is_refused(league, field, value):
    assert refused(league.join().patch("/api/me", **{field: value}), 422, "invalid_request")["field"] == field
