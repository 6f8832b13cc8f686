import pytest

from app.access.blocks import STRIKES
from app.engine.times import DAY_MS
from tests.support.callers import BEHIND_PROXY, Place, admin
from tests.support.inprocess import InProcessServer, running_league
from tests.support.server import accepted, refused, wait_for

TIGHT = BEHIND_PROXY | {
    "LEAGUE_KEY_RATE": "8/hour",
    "LEAGUE_ADDRESS_RATE": "12/hour",
    "LEAGUE_EXPORT_RATE": "2/hour",
    "LEAGUE_DAILY_WRITES": "3",
    "LEAGUE_WALK_INS_PER_DAY": None,
}
BAD_KEY = {"Authorization": "Bearer slk_nobody"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_league(tmp_path_factory.mktemp("limits"), TIGHT) as server:
        yield server


def statuses(caller, path, times, **params):
    return [caller.get(path, **params).status_code for _ in range(times)]


def note(trader):
    return trader.post("/api/journal", text="Quiet day.")


def test_a_key_has_its_rate_and_every_reply_says_what_is_left(server):
    trader = Place(server).join()
    for left in range(7, -1, -1):
        headers = trader.get("/api/trades").headers
        assert (headers["RateLimit-Limit"], headers["RateLimit-Remaining"]) == ("8", str(left))
        assert (headers["X-RateLimit-Limit"], headers["X-RateLimit-Remaining"]) == ("8", str(left))
    reply = trader.get("/api/trades")
    error = refused(reply, 429, "rate_limited")
    assert error["retryable"]
    assert "8 calls in 3600 s" in error["message"]
    assert 3400 < error["retry_after_s"] <= 3600
    assert reply.headers["Retry-After"] == reply.headers["RateLimit-Reset"] == str(error["retry_after_s"])
    assert 3400 < int(reply.headers["X-RateLimit-Reset"]) - server.world.now_ms() / 1000 <= 3601
    refused(Place(server).take(trader).get("/api/rules"), 429, "rate_limited")


def test_replacing_a_key_ends_the_old_one_and_resets_nothing(server):
    trader = Place(server).join()
    assert statuses(trader, "/api/trades", 6) == [200] * 6
    key = accepted(trader.post("/api/me/key"))["key"]
    refused(trader.get("/api/me"), 401, "unauthorized")
    trader.key = key
    assert statuses(trader, "/api/me", 2) == [200, 429]


def test_an_address_has_one_rate_for_all_routes_and_keys_good_or_bad(server):
    place = Place(server)
    trader = place.join()
    assert [place.request("GET", "/api/me", BAD_KEY).status_code for _ in range(4)] == [401] * 4
    assert statuses(place, "/api/rules", 4) + statuses(trader, "/api/me", 4) == [200] * 7 + [429]
    assert "address" in refused(place.get("/api/markets"), 429, "rate_limited")["message"]
    refused(place.request("GET", "/api/me", BAD_KEY), 429, "rate_limited")
    accepted(Place(server).take(trader).get("/api/me"))


def test_a_burst_is_no_block_and_costs_the_neighbours_nothing(server):
    place = Place(server)
    greedy, neighbour = place.join(), place.join()
    assert statuses(greedy, "/api/trades", 70) == [200] * 8 + [429] * 62
    accepted(neighbour.get("/api/me"))


def test_nothing_locks_an_agent_into_a_position(server):
    place = Place(server)
    trader = place.join()
    position = trader.enter()["position"]
    order = trader.enter(symbol="ETH", qty="0.1", price="2900", stop="2850")["order"]
    accepted(note(trader))
    assert "3 writes a day" in refused(note(trader), 429, "rate_limited")["message"]
    wait_for(lambda: 403 in statuses(trader, "/api/trades", 50), "a block on the agent")
    wait_for(lambda: 403 in statuses(place, "/api/rules", 50), "a block on the address")

    assert accepted(trader.patch(f"/api/positions/{position['id']}", stop="98500"))["position"]["stop"] == "98500"
    refused(trader.patch(f"/api/positions/{position['id']}", stop="98400"), 403, "blocked")
    assert accepted(trader.delete(f"/api/orders/{order['id']}"))["order"]["status"] == "cancelled"
    assert trader.close(position)["trade"]["exit_reason"] == "close"
    repeats = [trader.post(f"/api/positions/{position['id']}/close").status_code for _ in range(7)]
    assert repeats == [409] * 6 + [429]


def test_with_the_days_writes_spent_an_amend_may_only_tighten_the_stop(server):
    trader = Place(server).join()
    path = f"/api/positions/{trader.enter(target='105000')['position']['id']}"
    assert [note(trader).status_code for _ in range(3)] == [201, 201, 429]
    replies = [accepted(trader.patch(path, stop="99000", target="105000", client_order_id="a")) for _ in range(2)]
    assert [(each["position"]["stop"], each["replayed"]) for each in replies] == [("99000", False), ("99000", True)]
    # Wider, the same, the same once rounded to the tick, and with a new target. The key's rate runs out on the way.
    for amend in ({"stop": "98900"}, {"stop": "99000"}, {"stop": "98999.999"}, {"stop": "99100", "target": "106000"}):
        assert "3 writes a day" in (text := trader.patch(path, **amend).text) or "8 calls" in text
    assert accepted(trader.patch(path, stop="99100"))["head"]["seq"] == replies[0]["head"]["seq"] + 1
    accepted(trader.patch(path, stop="99200"))
    assert "8 amends" in refused(trader.patch(path, stop="99300"), 429, "rate_limited")["message"]
    accepted(trader.post(f"{path}/close"))


def test_invited_agents_count_against_their_keys_alone(server):
    place, invite = Place(server), admin(server, "invite", "--uses", "30")
    agents = [Place(server).join(invite=invite) for _ in range(30)]
    for agent in map(place.take, agents):
        assert statuses(agent, "/api/me", 1) + statuses(agent, "/api/markets", 1) == [200, 200]
    assert statuses(place, "/api/rules", 13) == [200] * 12 + [429]
    wait_for(lambda: 403 in statuses(place, "/api/rules", 50), "a block on the address")
    assert statuses(place.take(agents[0]), "/api/rules", 7) == [200] * 6 + [429]


def test_guessing_keys_blocks_the_address_but_not_the_house(server):
    place = Place(server)
    house, outsider = place.join(invite=admin(server, "invite", "--house")), place.join()
    guesses = [place.request("GET", "/api/me", BAD_KEY).status_code for _ in range(STRIKES + 1)]
    assert guesses == [401] * 10 + [429] * (STRIKES - 10) + [403]
    reply = outsider.get("/api/me")
    refused(reply, 403, "blocked")
    assert 800 < int(reply.headers["Retry-After"]) <= 900
    assert statuses(house, "/api/me", 9) == [200] * 8 + [429]

    admin(server, "unblock", place.address)
    wait_for(lambda: place.get("/api/rules").status_code == 429, "the block to be lifted")


def test_the_operators_block_on_an_address_stops_the_house_and_closes_too(server):
    place = Place(server)
    house = place.join(invite=admin(server, "invite", "--house"))
    admin(server, "block", place.address)
    wait_for(lambda: place.get("/api/rules").status_code == 403, "the block")
    refused(house.get("/api/me"), 403, "blocked")
    refused(house.post("/api/positions/pos_1_2/close"), 403, "blocked")
    accepted(Place(server).take(house).get("/api/me"))


def test_only_a_write_that_changes_something_is_one_of_the_days(server):
    trader = Place(server).join()
    accepted(trader.order(dry_run=True))
    refused(trader.order(stop="101000"), 422, "stop_wrong_side")
    assert [trader.enter(client_order_id="a")["replayed"] for _ in range(2)] == [False, True]
    assert [note(trader).status_code for _ in range(2)] == [201, 201]
    until_midnight_s = -server.world.now_ms() % DAY_MS / 1000
    assert abs(refused(note(trader), 429, "rate_limited")["retry_after_s"] - until_midnight_s) <= 2
    accepted(trader.post("/api/me/key"))


def test_exports_have_a_rate_of_their_own(server):
    place = Place(server)
    slug = place.join().slug
    replies = [place.get(f"/api/export/{kind}", agent=slug) for kind in ("trades", "equity", "decisions")]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert replies[0].headers["RateLimit-Remaining"] == "1"
    accepted(place.get("/api/rules"))


def test_an_ipv6_network_has_three_walk_ins_and_an_invite_skips_them(server):
    *places, fourth = (Place(server, f"2001:db8:ffff:1::{number}") for number in range(1, 5))
    for place in places:
        place.join()
    refused(fourth.request("POST", "/api/agents", json={"name": "Fourth"}), 429, "walk_in_limit")
    fourth.join(invite=admin(server, "invite"))


def test_daily_writes_and_blocks_outlive_a_crash_and_end_with_the_day(tmp_path, world, exchange, store_url):
    with InProcessServer(tmp_path, exchange, TIGHT | {"LEAGUE_DATABASE_URL": store_url}) as server:
        trader, guesser = Place(server).join(), Place(server)
        assert [note(trader).status_code for _ in range(4)] == [201, 201, 201, 429]
        for _ in range(STRIKES):
            guesser.request("GET", "/api/me", BAD_KEY)
        server.restart()
        refused(guesser.get("/api/rules"), 403, "blocked")
        refused(note(trader), 429, "rate_limited")

        server.restart(down_s=86_400)
        accepted(guesser.get("/api/rules"))
        accepted(note(trader))


def test_limits_are_shared_through_redis_and_hold_without_it(tmp_path, world, exchange, redis_url, redis_server):
    env = TIGHT | {"LEAGUE_REDIS_URL": redis_url}
    with InProcessServer(tmp_path, exchange, env) as server:
        reader = Place(server).join()
        assert statuses(reader, "/api/trades", 6) == [200] * 6
        # A new process has counted nothing itself.
        server.kill()
        server.start("alive")
        assert statuses(reader, "/api/trades", 3) == [200, 200, 429]

        trader = Place(server).join()
        assert statuses(trader, "/api/trades", 4) == [200] * 4
        redis_server.stop(crash=True)
        accepted(note(trader))
        assert statuses(trader, "/api/trades", 4) == [200, 200, 200, 429]
        assert server.log.count("Redis is away") == 1
        redis_server.start()
        wait_for(lambda: Place(server).get("/api/rules").is_success and "Redis is back" in server.log, "Redis")
