"""The Compose file's services as plain processes on loopback, with its commands, its settings and its proxy."""

import json
import os
import re
import ssl
import subprocess
import sys
import tomllib
from contextlib import ExitStack, contextmanager, suppress

import httpx
import yaml
from dotenv import dotenv_values
from websockets.sync.client import connect

from tests.support.callers import admin
from tests.support.programs import require_program
from tests.support.scrapes import scrape
from tests.support.server import ROOMY, ROOT, Server, Trader, accepted, refused, wait_for
from tests.support.services import free_port

DEPLOY = ROOT / "deploy"
DOT_ENV = dotenv_values(DEPLOY / "env.example") | {"DOMAIN": "localhost", "POSTGRES_PASSWORD": "example"}
# Caddy makes a certificate of its own for localhost. It must not install it, or take port 80 or any other interface.
LOCAL_CADDY = "\n{{\nhttps_port {}\ndefault_bind 127.0.0.1\nauto_https disable_redirects\nskip_install_trust\n"


def services(**variables):
    def value(found):
        return (DOT_ENV | variables).get(found[1]) or {"-": found[3]}[found[2]]

    text = re.sub(r"\$\{(\w+):([-?])([^}]*)\}", value, (DEPLOY / "compose.yaml").read_text())
    return yaml.safe_load(text)["services"]


def moved(text, places):
    """With each of the containers' addresses and paths replaced by its stand-in here."""
    return re.sub("|".join(map(re.escape, places)), lambda found: str(places[found[0]]), text)


def league_server(service, folder, exchange, places):
    settings = {name: value for name, value in DOT_ENV.items() if name.startswith("LEAGUE_")} | service["environment"]
    env = dict.fromkeys(ROOMY) | exchange.env | {name: moved(value, places) for name, value in settings.items()}
    server = Server(folder, env)
    here = {"0.0.0.0": "127.0.0.1", "8000": server.port, "/data": server.data_dir}
    program, *server.arguments = (moved(word, here) for word in service["command"])
    assert program == "league"
    return server


@contextmanager
def running(command, env, log_path):
    with log_path.open("w") as log, subprocess.Popen(command, env=env, cwd=ROOT, stdout=log, stderr=log) as process:
        try:
            yield process
        finally:
            process.kill()


def house_command(service, api, folder):
    program, *arguments = service["command"]
    module, function = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"][program].split(":")
    roster, inside, _ = service["volumes"][0].split(":")
    here = {"http://api-1:8000": api.url, inside: DEPLOY / roster, "/data": folder / "house"}
    return [sys.executable, "-c", f"import {module}; {module}.{function}()", *(moved(a, here) for a in arguments)]


def is_up(client):
    with suppress(httpx.TransportError):
        return client.get("/readyz").is_success


def test_the_whole_topology(tmp_path, exchange, postgres_url, redis_url):
    caddy, port, described = require_program("Caddy", "caddy"), free_port(), services()
    proxy = described["proxy"]
    places = {
        "postgresql://league:example@postgres/league": postgres_url,
        "redis://redis": redis_url,
        "/backups": tmp_path / "backups",
        "https://localhost": f"https://localhost:{port}",
        proxy["networks"]["default"]["ipv4_address"]: "127.0.0.1",
    }
    with ExitStack() as stack:
        servers = {
            name: stack.push(league_server(service, tmp_path, exchange, places))
            for name, service in described.items()
            if service["image"] == "skill-league" and "profiles" not in service
        }
        assert list(servers) == ["engine-1", "engine-2", "api-1", "api-2", "jobs"]
        engine, standby, api, other_api, _ = servers.values()
        engine.start()
        for server in list(servers.values())[1:]:
            server.start(until="alive")
        api.wait_trading()
        other_api.wait_trading()
        _, _, *check = described["engine-2"]["healthcheck"]["test"]
        subprocess.run([sys.executable, *(moved(word, {"8000": standby.port}) for word in check)], check=True)
        assert all(("league_feed_age_seconds", "bybit") in scrape(server) for server in servers.values())

        invite = admin(api, "invite", "--house", "--uses", "7")
        house_service, house_log = services(HOUSE_INVITE=invite)["house"], tmp_path / "house.log"
        command = house_command(house_service, api, tmp_path)
        house = stack.enter_context(running(command, os.environ | house_service["environment"], house_log))

        config, proxy_log = tmp_path / "Caddyfile", tmp_path / "proxy.log"
        config.write_text((DEPLOY / "Caddyfile").read_text().replace("\n{\n", LOCAL_CADDY.format(port), 1))
        upstreams = {f"{name}:8000": f"127.0.0.1:{server.port}" for name, server in servers.items()}
        env = {name: moved(value, upstreams) for name, value in proxy["environment"].items()}
        env |= dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(tmp_path))
        stack.enter_context(running([caddy, "run", "--config", config], env, proxy_log))
        wait_for(lambda: "certificate obtained" in proxy_log.read_text(), "the proxy's certificate")
        trust = ssl.create_default_context(cafile=tmp_path / "caddy/pki/authorities/local/root.crt")

        def caller(address):
            transport = httpx.HTTPTransport(verify=trust, local_address=address)
            return stack.enter_context(
                httpx.Client(base_url=places["https://localhost"], transport=transport, timeout=40)
            )

        here, there = caller("127.0.0.2"), caller("127.0.0.3")
        wait_for(lambda: is_up(here), "the proxy")
        for path in ("/metrics", "/metrics/", "/%6detrics", "//metrics", "/metrics?x=1"):
            assert here.get(places["https://localhost"] + path).status_code == 404

        # Three walk-ins for each caller, whoever the caller claims to be.
        joins = [
            here.post("/api/agents", json={"name": f"Caller {n}"}, headers={"X-Forwarded-For": f"192.0.2.{n}"})
            for n in range(4)
        ]
        assert [reply.status_code for reply in joins[:3]] == [201] * 3
        refused(joins[3], 429, "walk_in_limit")
        joined = accepted(there.post("/api/agents", json={"name": "Another Caller"}))
        assert joined["agent"]["page"] == f"https://localhost:{port}/agents/another-caller"
        trader = Trader(there, joined)
        position = trader.enter()["position"]
        url = f"wss://localhost:{port}/api/stream?after=0"
        with connect(url, ssl=trust, additional_headers=trader.headers, proxy=None) as stream:
            wait_for(lambda: json.loads(stream.recv(40)).get("type") == "order.filled", "the fill")

        wait_for(lambda: "Running 7 of 7 agents" in house_log.read_text(), "the house agents")
        assert accepted(here.get("/api/agents/momentum"))["house"]
        house.terminate()
        assert house.wait(40) == 0

        wait_for(lambda: list(tmp_path.glob("backups/league-*")), "the jobs worker's first backup")
        assert accepted(here.get("/statusz"))["ok"]

        assert (engine.stop(), api.stop()) == (0, 0)
        path = f"/api/positions/{position['id']}/close"
        wait_for(lambda: trader.post(path, client_order_id="out").is_success, "the standby and the other API process")
        other_api.kill()
        assert trader.get("/api/me").status_code in (502, 503)

    logs = proxy_log.read_text() + house_log.read_text() + "".join(server.log for server in servers.values())
    assert [private for private in ("127.0.0.2", "127.0.0.3", "192.0.2.", trader.key, invite) if private in logs] == []
    assert all(json.loads(line)["level"] for server in servers.values() for line in server.log.splitlines())


def test_only_the_proxy_is_published_and_every_log_is_bounded():
    described = services()
    assert [name for name, service in described.items() if "ports" in service] == ["proxy"]
    assert all(service["logging"]["options"].keys() == {"max-size", "max-file"} for service in described.values())
    (job,) = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    serving = {f"{name}:8000" for name, service in described.items() if "serve" in service.get("command", ())}
    assert set(job["static_configs"][0]["targets"]) == serving


def test_the_image_is_given_all_that_the_wheel_is_made_of():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    admitted = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert {*wheel["packages"], *wheel["force-include"], project["project"]["readme"]} <= admitted
