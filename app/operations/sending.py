"""What the operations that send the engine a command share: its text, its id, and the notices in its reply."""

from dataclasses import dataclass

from msgspec.structs import replace

from app.access.call import Call
from app.contract.inputs import invalid
from app.engine.codec import encode
from app.engine.commands import Command, Outcome
from app.moderation.remarks import make_remark
from app.store.db.database import StoreError
from app.store.idempotency import Receipt, Remark, Submission, client_id_digest, short_digest
from app.views.rule_changes import rule_change_notice
from app.views.trading import remarks_by_digest

_UNWATCHED = "This trade is marked unwatched: in an outage, nobody could tell whether its stop was crossed."


@dataclass(slots=True)
class Sent:
    """An accepted command, with the texts of all that its outcome holds."""

    receipt: Receipt
    remarks: dict[str | None, Remark]
    notices: list[str]

    @property
    def notice(self) -> str | None:
        return " ".join(self.notices) or None


def client_order_id_of(call: Call, client_order_id: str | None) -> str | None:
    if call.idempotency_key is not None and client_order_id not in (None, call.idempotency_key):
        raise invalid("client_order_id", "client_order_id and the Idempotency-Key header differ.", "Give only one.")
    return client_order_id or call.idempotency_key


async def send(
    call: Call,
    command: Command,
    client_order_id: str | None,
    why: str | None = None,
    strategy: str | None = None,
    decision_id: str | None = None,
    **resolved: str,
) -> Sent:
    """`resolved` replaces fields of the command with values that were looked up, and may differ in a repeat."""
    league, client_order_id = call.league, client_order_id_of(call, client_order_id)
    remark, notice = make_remark(why, strategy, client_order_id, decision_id)
    id_digest, fingerprint = None, ""
    if remark is not None:
        if client_order_id is not None and not command.dry_run:
            id_digest = client_id_digest(client_order_id)
            fingerprint = short_digest(encode((command, remark.why, remark.strategy, remark.decision_id)))
        resolved["remark"] = remark.digest
    if resolved:
        command = replace(command, **resolved)
    if call.tighten_only:
        # After the fingerprint, so that a repeat matches whether or not a limit has been reached since.
        command = replace(command, tighten_only=True)
    receipt = await league.gateway.execute(Submission(call.agent.id, command, remark, id_digest, fingerprint))

    sent = Sent(receipt, {} if remark is None else {remark.digest: remark}, [] if notice is None else [notice])
    outcome = receipt.outcome
    if earlier := _digests(outcome).difference(sent.remarks, (None,)):
        try:
            sent.remarks |= await remarks_by_digest(league, call.agent.id, earlier, for_command=True)
        except StoreError:
            # The command is durable, so it is acknowledged even without its older texts.
            sent.notices.append("Earlier reasons could not be read just now.")
    if outcome.trade is not None and outcome.trade.unwatched:
        sent.notices.append(_UNWATCHED)
    if (changed := rule_change_notice(league.rules, call.agent.id, league.clock.now_ms())) is not None:
        sent.notices.append(changed)
    return sent


def _digests(outcome: Outcome) -> set[str | None]:
    if (closed := outcome.closed_all) is not None:
        digests = {order.remark for order in closed.cancelled}
        return digests.union(*((trade.remark, trade.exit_remark) for trade in closed.trades))
    things = (outcome.order, outcome.position, outcome.trade, outcome.alert)
    return {each.remark for each in things if each is not None}
