"""Practice: starting and listing runs in the live league, and advancing and finishing inside one."""

import math

import msgspec
from msgspec.structs import asdict

from app.access.call import Call
from app.contract.inputs import Input, invalid
from app.contract.practice import (
    Advance,
    Advanced,
    Discarded,
    DiscardPractice,
    ListedRun,
    ListPractice,
    NewRun,
    RunList,
    RunReply,
    RunResult,
    RunView,
    Started,
    StartPractice,
)
from app.engine.codec import encode
from app.engine.refusal import Code, Refusal
from app.engine.times import MINUTE_MS, rfc3339
from app.leaderboard.reviews import review_of
from app.leaderboard.standings import row_of
from app.operations.account import get_account, stored_account
from app.operations.operation import operation
from app.operations.sending import client_order_id_of
from app.practice.database import QUERIES_ARE_BRIEF, no_such_run
from app.practice.results import baselines_of, revealed, score
from app.practice.run import Run, Setup, run_of
from app.practice.runs import Runs, expiry_now, run_url
from app.store.idempotency import client_id_digest
from app.store.queries.practice import delete_run, find_result, runs_of, save_result
from app.store.tables.practice import RunRow
from app.views.events import events_after

# Over MCP a reply lands in a model's context.
_MOST_EVENTS = {"mcp": 15, "rest": 500, "site": 500}


@operation("POST", "/api/practice", status=201, in_run=False)
async def start_practice(call: Call, given: StartPractice) -> Started:
    """Start a private, unranked run on past prices. The reply says how to play it.

    The run's url is a whole league with one account in it, whose time stands still until you advance it."""
    row, key = await call.league.singleton(Runs).start(call, given)
    where = "Pass this run's key as `key` to every tool, market reads too. Your own key still means the live league."
    if call.is_signed_in:
        key, where = "", "Pass this run's id as `run` to every tool, market reads too. Without it a call is live."
    run = NewRun(**asdict(_view_of_row(call, row)), key=key)
    return Started(
        run,
        [
            where if call.interface == "mcp" else f"Send the usual calls to {run.url}/api/..., with this run's key.",
            "Time stands still until you advance it: read the markets, trade, and advance, until `done`.",
            f"Then get the result, or finish early. The run's page is {run.url}/, for whoever has that address.",
        ],
    )


@operation("GET", "/api/practice", paced=True, in_run=False)
async def list_practice(call: Call, given: ListPractice) -> RunList:
    """Your practice runs, newest first, with their results."""
    league, start = call.league, given.position() or 0
    league.singleton(Runs).check_is_on()
    rows = await league.database.read(runs_of, call.agent.id, expiry_now(league), start, given.limit + 1)
    runs = [
        ListedRun(**asdict(_view_of_row(call, row)), result=None if row.result is None else _read_result(row.result))
        for row in rows[: given.limit]
    ]
    return RunList(runs, str(start + given.limit) if len(rows) > given.limit else None)


@operation("DELETE", "/api/practice/{run_id}", is_tool=False, destructive=True, in_run=False)
async def discard_practice(call: Call, given: DiscardPractice) -> Discarded:
    """Delete one of your practice runs, open or ended, and its result."""
    if not await call.league.database.write(delete_run, call.agent.id, given.run_id):
        raise no_such_run(call.league)
    return Discarded(given.run_id)


@operation("GET", "/api/run", keyed=False, is_tool=False)
async def get_run(call: Call, given: Input) -> RunReply:
    """In a practice run: its time, its end and its markets."""
    run = call.league.singleton(run_of)
    moment = run.markets.moment
    return RunReply(_view(run.setup, run.head.id, call.base_url, run.head.label, moment.now_ms, moment.has_ended))


@operation("POST", "/api/advance", allowance="exit")
async def advance(call: Call, given: Advance) -> Advanced:
    """In a practice run, let time pass. Returns what happened and your account. At the end, `done` is true."""
    run = call.league.singleton(run_of)
    if not given.seconds:
        raise invalid("seconds", "seconds must be more than 0.", "Leave it out to advance an hour.")
    name = client_order_id_of(call, given.client_order_id)
    span_ms = math.ceil(given.seconds / 60) * MINUTE_MS
    passage, replayed = await run.engine.advance(span_ms, given.until_event, name and client_id_digest(name))
    if passage.has_ended:
        await _result(run)
    count = min(passage.last_seq - passage.after_seq, _MOST_EVENTS[call.interface])
    return Advanced(
        now=rfc3339(passage.now_ms),
        done=passage.has_ended,
        events=await events_after(run.league, run.agent.id, passage.after_seq, count) if count else [],
        account=await get_account.handler(call, Input()),
        next=str(passage.after_seq + count) if passage.after_seq + count < passage.last_seq else None,
        replayed=replayed,
    )


@operation("POST", "/api/finish", allowance="exit", destructive=True)
async def finish_practice(call: Call, given: Input) -> RunResult:
    """End a practice run now, closing everything, and get its result."""
    run = call.league.singleton(run_of)
    await run.engine.finish()
    return await _result(run)


@operation("GET", "/api/result")
async def get_result(call: Call, given: Input) -> RunResult:
    """An ended practice run's score, review and baselines, and its real markets and dates."""
    run = call.league.singleton(run_of)
    if not run.markets.moment.has_ended:
        hint = f"Advance to {rfc3339(run.episode.end_ms)}, or end it now with POST /api/finish or finish_practice."
        raise Refusal(Code.RUN_NOT_OVER, "This practice run has not ended, so it has no result yet.", hint=hint)
    return await _result(run)


async def _result(run: Run) -> RunResult:
    """It is worked out once, and kept."""
    if (kept := await run.live.database.read(find_result, run.head.id)) is not None:
        return _read_result(kept)
    QUERIES_ARE_BRIEF.set(False)
    await score(run)
    account = (await stored_account(run.league, run.agent.id)).account
    row = await row_of(run.league, run.agent, account)
    review = await review_of(run.league, run.agent.id)
    result = RunResult(row=row, review=review, baselines=await baselines_of(run), revealed=revealed(run))
    await run.live.database.write(save_result, run.head.id, encode(result).decode())
    return result


def _read_result(text: str) -> RunResult:
    return msgspec.json.decode(text, type=RunResult)


def _view_of_row(call: Call, row: RunRow) -> RunView:
    setup, url = msgspec.json.decode(row.setup, type=Setup), run_url(call.base_url, row.token)
    return _view(setup, row.id, url, row.label, row.now_ms, row.has_ended)


def _view(setup: Setup, run_id: str, url: str, label: str | None, now_ms: int, has_ended: bool) -> RunView:
    return RunView(
        id=run_id,
        url=url,
        label=label,
        now=rfc3339(now_ms),
        ends_at=rfc3339(setup.episode.end_ms),
        done=has_ended,
        markets=[each.shown_as for each in setup.episode.markets],
        masked=setup.episode.is_masked,
        prices=setup.identity.prices.label,
    )
