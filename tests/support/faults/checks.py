"""Holding the store against what the agents were told, and against itself. Each check yields its findings."""

import json
from collections import Counter, defaultdict
from fractions import Fraction
from functools import cached_property

from sqlmodel import select

from app.engine.accounts import Account, apply
from app.store.ledger import read_entry
from app.store.queries.trading import decode_trade, find_account
from app.store.tables.agents import AgentRow
from app.store.tables.trading import LedgerRow, RemarkRow, TradeRow
from tests.support.auditor import Audit
from tests.support.ledgers import verify


class Record:
    """All that is stored of one agent."""

    def __init__(self, session, slug):
        agent = session.exec(select(AgentRow.id).where(AgentRow.slug == slug)).one()
        self.slug, self.stored = slug, find_account(session, agent)
        self.rows = session.exec(select(LedgerRow).where(LedgerRow.agent_id == agent).order_by(LedgerRow.seq)).all()
        self.entries = [json.loads(row.text) for row in self.rows]
        remarks = select(RemarkRow.digest, RemarkRow.strategy).where(RemarkRow.agent_id == agent)
        self.tags = dict(session.exec(remarks).all())
        self.trades = list(map(decode_trade, session.exec(select(TradeRow.body).where(TradeRow.agent_id == agent))))

    @cached_property
    def audit(self):
        """It stops at the first wrong entry, so it runs only once the evidence has been saved."""
        audit = Audit()
        for row in self.rows:
            audit.read(row.text, row.hash)
        return audit

    def data_of(self, kind):
        return [entry["data"] for entry in self.entries if entry["type"] == kind]

    def effects(self):
        """For each command's tag, the orders and amendments that carry it."""
        effects = defaultdict(set)
        for entry in self.entries:
            subject = entry["data"].get("order", entry["data"])
            if "remark" in subject:
                effects[self.tags[subject["remark"]]].add(subject.get("id", entry["seq"]))
        return effects


def check_commands(record, commands):
    effects, times_accepted = record.effects(), Counter(record.tags.values())
    for command in commands:
        name, replies = f"{record.slug}'s {command.kind} {command.tag}", command.acknowledgements
        heads = {(reply["head"]["seq"], reply["head"]["hash"]) for reply in replies}
        if max(len(effects[command.tag]), times_accepted[command.tag], len(heads)) > 1:
            yield f"{name} was doubled"
        elif not replies:
            if times_accepted[command.tag] and not command.is_in_doubt:
                yield f"{name} was refused, and took effect"
        elif not _is_in_ledger(record, command, effects[command.tag], *heads.pop()):
            yield f"{name} was acknowledged, and is lost"


def _is_in_ledger(record, command, effects, seq, digest):
    if seq > len(record.rows) or record.rows[seq - 1].hash != digest:
        return False
    reply = command.acknowledgements[0]
    if command.kind == "cancel":
        return reply["order"]["id"] in [data["order"]["id"] for data in record.data_of("order.cancelled")]
    return effects == {seq if command.kind == "amend" else reply["order"]["id"]}


def check_rows(record, mids):
    audit, account = record.audit, record.stored.account
    folded = Account(account.id)
    for row in record.rows:
        folded = apply(folded, read_entry(row.text))
    if (folded, audit.seq, audit.hash) != (account, record.stored.head.seq, record.stored.head.hash):
        yield f"{record.slug}'s account row is not its ledger"
    if abs(Fraction(account.equity(mids)) - audit.equity({k: Fraction(v) for k, v in mids.items()})) > audit.slack:
        yield f"{record.slug}'s equity is not the auditor's"
    finished = {held.id: held for held in audit.everything.values() if not held.qty}
    if finished.keys() != {trade.id for trade in record.trades}:
        yield f"{record.slug}'s trade rows are not those of its ledger"
    for trade in record.trades:
        if (held := finished.get(trade.id)) and abs(Fraction(trade.pnl) - held.cash + held.funding) > audit.slack:
            yield f"{trade.id}'s row does not show the auditor's result"


def check_public_ledger(record, url_or_file):
    result = verify(url_or_file, "--head", record.audit.hash)
    if result.exit_code:
        yield f"league verify rejects {record.slug}: {result.output.strip().splitlines()[-1]}"
