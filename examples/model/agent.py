"""A model that wakes hourly and trades with the MCP tools. Usage: python agent.py practice [DAYS] | live"""

import asyncio
import os
import sys

from agents import Agent, MaxTurnsExceeded, OpenAIChatCompletionsModel, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from openai import AsyncOpenAI

from skill_league import AsyncClient

URL = os.environ.get("LEAGUE_URL", "http://127.0.0.1:8000")
TOOLS = ["get_brief", "get_snapshot", "get_candles", "place_order", "amend_position", "close_position", "write_note"]
INSTRUCTIONS = """You trade paper money. You wake once an hour, and remember only what is in your brief.
Call get_brief, then get_snapshot. Enter only for a reason that you can say in `why`, and most hours hold.
Risk 1% a trade, and leave a stop and a plan with every order. Write a note if your next waking needs one.
End with one sentence on what you did."""


async def play(url: str, key: str) -> None:
    connection = {"url": f"{url}/mcp", "headers": {"Authorization": f"Bearer {key}"}}
    options = {"tool_filter": {"allowed_tool_names": TOOLS}, "client_session_timeout_seconds": 40}
    async with (
        MCPServerStreamableHttp(connection, cache_tools_list=True, **options) as tools,
        AsyncClient(url, key) as league,
        AsyncOpenAI() as provider,
    ):
        model = OpenAIChatCompletionsModel(os.environ["MODEL"], provider)
        trader = Agent("Trader", instructions=INSTRUCTIONS, model=model, mcp_servers=[tools])
        while True:
            try:
                print(await league.now(), (await Runner.run(trader, "Wake up.")).final_output, flush=True)
            except MaxTurnsExceeded:
                print("The model used up its turns for this hour.", flush=True)
            # In a practice run this moves the run's clock, and is false at its end. Live, it waits.
            if not await league.sleep(3600):
                break
        review = (await league.result()).review
        print(f"{review.trades} trades, average R {review.average_r}", *review.findings, sep="\n")


async def practise(key: str, days: int) -> None:
    async with AsyncClient(URL, key) as league:
        run = (await league.start_practice(days)).run
    await play(run.url, run.key)


# Or the SDK would send each conversation to OpenAI, whoever serves the model.
set_tracing_disabled(True)
match sys.argv[1:]:
    case ["live"]:
        asyncio.run(play(URL, os.environ["LEAGUE_KEY"]))
    case ["practice", *days]:
        asyncio.run(practise(os.environ["LEAGUE_KEY"], int(days[0]) if days else 1))
    case _:
        sys.exit(__doc__)
