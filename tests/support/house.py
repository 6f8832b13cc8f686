"""A roster that a test writes and runs, a cycle at a time, against a league and a loopback provider."""

import asyncio
import json
from decimal import Decimal

from agents_house.runner.roster_file import read_roster
from agents_house.runner.run import league_folder, run_roster
from agents_house.runner.turns import agent_folder
from tests.support.server import Trader

KEY = "sk-test-0123456789abcdefghij"


class House:
    def __init__(self, server, provider, folder):
        self.server, self.provider, self.state_dir = server, provider, folder / "state"
        self.path, self.folder = folder / "roster.toml", league_folder(self.state_dir, server.url)
        self.path.touch()

    def add(self, header="[[agent]]", **fields):
        lines = [f"{name} = {json.dumps(value)}" for name, value in fields.items() if value is not None]
        self.path.write_text("\n".join([self.path.read_text(), header, *lines]))

    def model(self, name, *script, **fields):
        self.provider.script[name] = list(script)
        prices = {"input_price": 3, "output_price": 15, "daily_cap": 5, "markets": ["bybit:BTCUSDT"]}
        self.add(
            name=name, kind="model", base_url=f"{self.provider.url}/v1", model=name, key_env="KEY", **prices | fields
        )

    def join(self, name):
        """Joins ahead of the runner, and leaves it the key."""
        joined = self.server.http.post("/api/agents", json={"name": name, "invite": self.server.invite}).json()
        path = self.folder / "keys.json"
        self.folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | {name: joined["key"]}))
        return Trader(self.server.http, joined)

    def cycle(self):
        for path in self.folder.glob("last-run.json*"):
            path.unlink()
        roster, keys = read_roster(self.path, {"KEY": KEY}), {"KEY": KEY}
        with self.server.on_its_machine():
            asyncio.run(run_roster(self.server.url, roster, self.state_dir, keys, invite=self.server.invite, cycles=1))

    def records(self, name):
        paths = sorted(agent_folder(self.folder, name).glob("records-*.jsonl"))
        return [json.loads(line) for path in paths for line in path.read_text().splitlines()]

    def me(self, name):
        key = json.loads((self.folder / "keys.json").read_text())[name]
        return Trader(self.server.http, {"key": key, "agent": {"slug": "", "name": name}}).me()

    def decisions(self, name):
        params = {"agent": self.me(name)["slug"], "format": "json"}
        listed = self.server.http.get("/api/export/decisions", params=params).json()
        return sorted(listed, key=lambda each: int(each["id"].removeprefix("dec_")))

    def spent(self, name):
        return Decimal(json.loads((agent_folder(self.folder, name) / "spending.json").read_text())["spent"])
