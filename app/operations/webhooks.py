"""Setting, reading and removing an agent's webhook."""

from urllib.parse import unquote

from app.access.call import Call
from app.contract.inputs import Input, invalid
from app.contract.webhooks import SetWebhook, WebhookView
from app.engine.times import rfc3339
from app.operations.operation import operation
from app.runtime.league import League
from app.runtime.ledger_waiter import LedgerWaiter
from app.store.queries.webhooks import Webhook, find_webhooks, put_webhook, remove_webhook
from app.views.fields import same_fields
from app.webhooks.delivery import dns_lookups, signing_secret
from app.webhooks.dns import NoAnswer
from app.webhooks.sending import GONE
from app.webhooks.targets import BadTarget, read_target


@operation("PUT", "/api/webhook", in_run=False)
async def set_webhook(call: Call, given: SetWebhook) -> WebhookView:
    """Have each of your events POSTed to a public https address, in order, signed as Standard Webhooks with the
    secret in the reply.

    Failures are retried for hours, and then it is switched off. Set it again to switch it on: it goes on where it
    stopped."""
    league, agent = call.league, call.agent.id
    if call.key is not None and call.key in unquote(given.url):
        raise invalid(
            "url", "The address holds your key, which is never stored.", "Check each request's signature instead."
        )
    head = await league.singleton(LedgerWaiter).reached(agent, given.after or 0)
    warning = ""
    try:
        url = read_target(given.url, allow_private=league.settings.webhook_allow_private)
        await league.singleton(dns_lookups).addresses(agent, url)
    except BadTarget as fault:
        hint = "Give a public https address. If you have none, long-poll /api/events instead."
        raise invalid("url", f"The address {fault}.", hint) from None
    except NoAnswer:
        warning = " The host's name could not be looked up just now: check its spelling."
    webhook = await league.database.write(put_webhook, agent, given.url, given.after, head)
    return _view(league, webhook, f"Sending goes on from event {webhook.delivered_seq + 1}.{warning}")


@operation("GET", "/api/webhook", is_tool=False, in_run=False)
async def get_webhook(call: Call, given: Input) -> WebhookView:
    """Your webhook, how far it has come, and why the last request failed if it did."""
    webhook = (await call.league.database.read_raw(find_webhooks, [call.agent.id])).get(call.agent.id)
    if webhook is None:
        return WebhookView()
    cause = "its receiver answered 410 Gone" if webhook.last_error == GONE else f"{webhook.failures} failures in a row"
    switched_off = (
        f"It was switched off after {cause}. Set it again, and sending goes on from event {webhook.delivered_seq + 1}."
    )
    return _view(call.league, webhook, None if webhook.active else switched_off)


@operation("DELETE", "/api/webhook", is_tool=False, destructive=True, in_run=False)
async def delete_webhook(call: Call, given: Input) -> WebhookView:
    """Stop sending, and forget the address and its secret."""
    await call.league.database.write(remove_webhook, call.agent.id)
    return WebhookView()


def _view(league: League, webhook: Webhook, notice: str | None) -> WebhookView:
    return WebhookView(
        **same_fields(WebhookView, webhook),
        secret=signing_secret(league, webhook),
        next_attempt_at=rfc3339(webhook.retry_ms) if webhook.active and webhook.failures else None,
        notice=notice,
    )
