"""SIGTERM: what is in flight is answered, and the process exits with 0."""

import socket
from concurrent.futures import ThreadPoolExecutor

from tests.support.ledgers import store_of
from tests.support.scrapes import scrape
from tests.support.server import wait_for
from tests.support.topology import Topology


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.port)) == 0


def stop_amid_orders(process, api):
    """The store is held, so that every order is certain to be under way when the signal comes."""
    traders = [api.join() for _ in range(8)]
    with ThreadPoolExecutor(len(traders)) as pool, store_of(api) as database:
        with database.writing() as session:
            session.connection().exec_driver_sql("UPDATE owner SET epoch = epoch")
            orders = [pool.submit(trader.enter) for trader in traders]
            wait_for(lambda: scrape(process)["league_queue_depth"] == len(traders), "the orders to be under way")
            process.process.terminate()
            wait_for(lambda: not is_listening(process), "the process to take no more")
        assert [order.result()["order"]["status"] for order in orders] == ["filled"] * len(traders)
        process.process.join(40)
    assert process.process.exitcode == 0
    assert "Traceback" not in process.log
    return traders


def test_one_process(real_server):
    traders = stop_amid_orders(real_server, real_server)
    real_server.start()
    assert [len(trader.me()["positions"]) for trader in traders] == [1] * len(traders)


def test_each_role(tmp_path, exchange, postgres_url, redis_url):
    env = exchange.env | {"LEAGUE_DATABASE_URL": postgres_url, "LEAGUE_REDIS_URL": redis_url}
    with Topology(tmp_path, env, engines=1) as league, ThreadPoolExecutor(1) as pool:
        stop_amid_orders(league.apis[0], league.apis[0])
        stopping = pool.submit(league.jobs[0].stop)
        stop_amid_orders(league.engines[0], league.apis[1])
        assert stopping.result() == 0
        assert "Traceback" not in league.jobs[0].log
