"""Replacing a key at /owner, when the form is sent more than once."""

import asyncio
import re

import httpx
import pytest
from playwright.sync_api import expect

from app.store.db.database import StoreError
from tests.support.browsing import PATIENCE_MS, follow, visiting
from tests.support.oauth import App, is_let_in
from tests.support.server import accepted

each_button = pytest.mark.parametrize("button", ["slug", "renew"])


def form_in(page, button):
    [form] = [each for each in page.text.split("<form") if f'<button name="{button}"' in each]
    return dict(re.findall(r'name="(\w+)" value="([^"]*)"', form))


def open_form(server, trader, button):
    return form_in(server.http.post("/owner", data={"owner_key": trader.owner_key}), button)


def key_in(page):
    found = re.search(r'id="key">([^<]+)', page.text)
    return found and found[1]


def send(server, form):
    return key_in(server.http.post("/owner", data=form))


def works(server, key):
    path = "/api/owner" if key.startswith("slo_") else "/api/me"
    return server.http.get(path, headers={"authorization": f"Bearer {key}"}).is_success


def old_key(trader, button):
    return trader.key if button == "slug" else trader.owner_key


@each_button
def test_a_double_click_and_a_reload_show_one_key(browser, server, button):
    trader = server.join()
    with visiting(browser, server) as page:
        page.goto("/owner")
        page.fill("#owner_key", trader.owner_key)
        follow(page, page.get_by_role("button", name="Show my agents"))
        pressed = page.locator(f"button[name={button}]")
        # The first click reaches the server, and its reply is never shown.
        pressed.evaluate("b => fetch('/owner', {method: 'POST', body: new URLSearchParams(new FormData(b.form, b))})")
        pressed.evaluate("b => b.closest('details').open = true")
        follow(page, pressed)
        key = page.inner_text("#key")
        page.reload()
        expect(page.locator("#key")).to_have_text(key, timeout=PATIENCE_MS)
    assert (works(server, key), works(server, old_key(trader, button))) == (True, False)
    assert key not in server.log


@each_button
def test_clicks_that_arrive_together_show_one_key(any_server, button):
    async def click():
        page = await any_server.request(httpx.Request("POST", f"{any_server.url}/owner", data=form))
        await page.aread()
        return key_in(page)

    async def click_twice():
        return await asyncio.gather(click(), click())

    form = open_form(any_server, any_server.join(), button)
    [key] = set(any_server.world.run(click_twice))
    assert works(any_server, key)


def test_a_leaked_old_key_does_not_fetch_the_new_one(server):
    trader = server.join()
    form, thiefs = open_form(server, trader, "renew"), open_form(server, trader, "renew")
    key = send(server, form)
    for attempt in (thiefs, form | {"token": ""}, form | {"token": form["token"].partition(".")[0]}):
        reply = server.http.post("/owner", data=attempt)
        assert (reply.status_code, key in reply.text) == (401, False)
    assert key_in(server.http.post("/owner", data=form, headers={"user-agent": "another"})) is None
    assert send(server, form | {"owner_key": "slo_guess"}) is None
    assert send(server, form) == key


@each_button
def test_a_page_replaces_for_15_minutes_and_repeats_for_30(server, button):
    trader, idler = server.join(), server.join()
    form, unsent = open_form(server, trader, button), open_form(server, idler, button)
    server.world.jump(14 * 60)
    key = send(server, form)
    server.world.jump(15 * 60)
    assert send(server, form) == key
    late = server.http.post("/owner", data=unsent)
    assert (late.status_code, key_in(late), works(server, old_key(idler, button))) == (409, None, True)
    assert works(server, send(server, form_in(late, button)))
    server.world.jump(2 * 60)
    assert (send(server, form), works(server, key)) == (None, True)


def test_a_repeat_signs_no_app_out_and_never_brings_an_ended_key_back(server):
    trader = server.join()
    form = open_form(server, trader, "slug")
    trader.key = first = send(server, form)
    tokens = App(server).sign_in(trader)
    assert (send(server, form), is_let_in(server, tokens)) == (first, True)
    second = accepted(trader.post("/api/me/key"))["key"]
    third = send(server, form)
    assert [works(server, each) for each in (first, second, third)] == [False, False, True]


def test_a_thief_who_keeps_replacing_the_key_does_not_keep_the_agent(server):
    trader = server.join()
    form = open_form(server, trader, "slug")
    stolen = accepted(trader.post("/api/me/key"))["key"]
    assert (works(server, send(server, form)), works(server, stolen)) == (True, False)


def test_while_the_database_is_away_the_page_keeps_the_form_that_can_show_the_key(server, monkeypatch):
    async def away(*args):
        raise StoreError("it is away")

    form = open_form(server, server.join(), "renew")
    key = send(server, form)
    with monkeypatch.context() as patch:
        patch.setattr(server.database, "read", away)
        page = server.http.post("/owner", data=form)
    again = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))
    assert (page.status_code, send(server, again)) == (503, key)


@each_button
def test_a_key_whose_commit_lost_its_reply_is_shown_at_the_next_press(server, monkeypatch, button):
    async def lose_the_reply(change, *args):
        await write(change, *args)
        raise StoreError("the reply was lost")

    trader, write = server.join(), server.database.write
    form = open_form(server, trader, button)
    with monkeypatch.context() as patch:
        patch.setattr(server.database, "write", lose_the_reply)
        page = server.http.post("/owner", data=form)
    key = key_in(page) or send(server, form_in(page, button))
    assert (works(server, key), works(server, old_key(trader, button))) == (True, False)
