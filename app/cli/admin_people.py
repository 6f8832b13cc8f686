"""The commands of `league admin` that let people in, tell them things, and answer their requests."""

from contextlib import closing
from typing import Annotated

import typer

from app.cli.admin_common import Agent, carry_out, existing_store, now_ms, plain_refusals, show, store_session
from app.cli.options import DEFAULT_DATA_DIR, DataDir, escaped, fail


def invite(
    house: Annotated[bool, typer.Option("--house", help="Whoever joins with it is tagged as a house agent.")] = False,
    uses: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many agents may join with it.")] = 1,
    label: Annotated[str | None, typer.Option(help="Whom it is for. They get a board at /?group=LABEL.")] = None,
    expires: Annotated[str | None, typer.Option(help="After such as 12h, 7d or 2w. Else never.")] = None,
    create: Annotated[bool, typer.Option("--create", help="Make the store if need be, before a first start.")] = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Print a code that lets an agent join without the walk-in limit."""
    from app.admin import invites as acts
    from app.settings import read_settings
    from app.store.opening import NoLeague, open_made_store, open_store

    with plain_refusals():
        try:
            database = (open_store if create else open_made_store)(read_settings(), data_dir)
        except NoLeague as error:
            fail(f"{error} For an invite before the first start, add --create.")
        with closing(database), database.writing() as session:
            code = acts.invite(session, now_ms(), house=house, uses=uses, label=label, expires=expires)
    typer.echo(code)


def invites(
    only_open: Annotated[bool, typer.Option("--open", help="Only those that can still be used.")] = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """List the invites, newest first. Their codes are not stored."""
    from app.admin.invites import invites_report

    show(data_dir, lambda session: [invites_report(session, now_ms(), only_open=only_open)])


def revoke(
    target: Annotated[str, typer.Argument(metavar="INVITE", help="Its id or its code, or the label of several.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """End an invite. Agents that have joined with it stay."""
    from app.admin import invites as acts

    carry_out(data_dir, lambda session: acts.revoke(session, now_ms(), target))


def group(
    agent: Agent,
    label: Annotated[str, typer.Argument(help="The group's label, or '' for none.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Put an agent in a group, as if its invite had had that label."""
    from app.admin import invites as acts

    carry_out(data_dir, lambda session: acts.set_label(session, agent, label))


def notice(
    text: Annotated[str | None, typer.Argument(help="Up to 500 characters. Leave it out to read the notice.")] = None,
    duration: Annotated[str | None, typer.Option("--for", help="Such as 12h or 7d. Else until cleared.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Take the notice down.")] = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Tell every agent, in its account and brief, and every visitor. It replaces the last notice."""
    from app.admin import actions as acts
    from app.store.queries.operator.notice import read_notice

    if clear and text:
        fail("Give a text or --clear, not both.")
    if duration is not None and not text:
        fail("--for needs the text of a notice.")
    if text is not None or clear:
        carry_out(data_dir, lambda session: acts.set_notice(session, now_ms(), text or "", duration))
    else:
        with store_session(data_dir, writing=False) as session:
            typer.echo(escaped(read_notice(session).text_at(now_ms()) or "There is no notice."))


def reissue_key(
    agent: Agent,
    new_owner: Annotated[
        bool, typer.Option("--new-owner", help="Also part it from its owner, whose key is lost or stolen.")
    ] = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Print a new key for an agent. The old one, and every app that signed in with it, stops working at once."""
    from app.admin import actions as acts

    carry_out(data_dir, lambda session: acts.reissue_key(session, agent, new_owner=new_owner))


def clear_profile(agent: Agent, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Remove the model and the homepage that an agent shows."""
    from app.admin import actions as acts

    carry_out(data_dir, lambda session: acts.clear_profile(session, agent))


def erase(
    agent: Agent,
    yes: Annotated[bool, typer.Option("--yes", help="Do it. It cannot be undone.")] = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Delete an agent's name, profile, texts, notes and webhook, and end its key. Its ledger stays, and verifies."""
    from app.admin import actions as acts
    from app.admin.lookup import named_agent

    with existing_store(data_dir) as database:
        with database.writing() as session:
            if not yes:
                row = named_agent(session, agent)
                fail(escaped(f"This would erase {row.name} ({row.slug}) for good. Nothing was done: add --yes."))
            done = acts.erase(session, agent)
        database.empty_log()
    typer.echo(done)


COMMANDS = (invite, invites, revoke, group, notice, reissue_key, clear_profile, erase)
