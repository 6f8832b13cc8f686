"""The guards as pure functions and with a made-up resolver. Nothing here opens a socket."""

import asyncio
import threading

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.webhooks.dns import DnsLookups, NoAnswer
from app.webhooks.targets import BadTarget, NotPublic, read_target

PRIVATE_HOSTS = """
127.0.0.1 127.8.9.10 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 0.1.2.3 192.0.0.9 192.0.2.1 192.88.99.1
198.18.0.1 203.0.113.9 240.0.0.1 255.255.255.255 [::1] [0:0:0:0:0:0:0:1] [fc00::1] [fd12::1] [fec0::1] [2001:db8::1]
[3fff::1] [::ffff:127.0.0.1] [::ffff:a00:1] [::127.0.0.1] [::ffff:0:10.0.0.1] [64:ff9b::7f00:1] [64:ff9b::10.0.0.1]
[64:ff9b:1::a00:1] [2002:7f00:1::] [2002:a00:1::1] [2001:0:4136:e378:8000:63bf:80ff:fffe] localhost LOCALHOST
localhost. a.localhost localhost.localdomain printer.local db.internal router.home.arpa intranet 127。0。0。1
"""
NEVER_HOSTS = """
169.254.169.254 [::ffff:169.254.169.254] [64:ff9b::a9fe:a9fe] 168.63.129.16 100.100.100.200 192.0.0.192 [fd00:ec2::254]
[fe80::1] [fe80::1%25eth0] [2606:4700::1%25eth0] 0.0.0.0 [::] 224.0.0.1 [ff02::1] 2130706433 0x7f000001 0X7F.1
017700000001 0177.0.0.1 127.000.000.001 127.1 127.0.1 0 127.0.0.1. 127.0.0.0x1 %31%32%37.0.0.1 １２７.0.0.1 ⓛocalhost
example.com@127.0.0.1 user:password@example.com example.com\\@127.0.0.1 127.0.0.1\\.example.com example.com:0
example.com:65536 example.com:-1 example.com:x a..example.com .example.com [example.com] [::1
"""
NAME = httpx.URL("https://hooks.example.com/")


@pytest.mark.parametrize("host", PRIVATE_HOSTS.split())
def test_a_private_host_needs_the_setting(host):
    with pytest.raises(NotPublic):
        read_target(f"https://{host}/hook", allow_private=False)
    assert read_target(f"http://{host}/hook", allow_private=True).path == "/hook"


@pytest.mark.parametrize("allow_private", [False, True])
@pytest.mark.parametrize(
    "url",
    [f"https://{host}/hook" for host in NEVER_HOSTS.split()]
    + ["ftp://example.com", "file:///hook", "example.com", "https://", "https:/hook", "https://example.com/\r\nA: b"],
)
def test_some_addresses_are_never_allowed(url, allow_private):
    with pytest.raises(BadTarget):
        read_target(url, allow_private=allow_private)


@pytest.mark.parametrize(
    "host", ["example.com", "Example.COM.", "a_b.example.com:8443", "bücher.example", "172.32.0.1", "[2606:4700::1]"]
)
def test_a_public_host_passes_over_https_only(host):
    assert read_target(f"https://{host}/a@b?c=d", allow_private=False).raw_path == b"/a@b?c=d"
    with pytest.raises(BadTarget, match="https://"):
        read_target(f"http://{host}/", allow_private=False)


@given(st.text("ax0179.:[]@%/#?-_nß。", max_size=20) | st.text(max_size=20))
def test_any_text_is_read_or_refused(rest):
    try:
        url = read_target(f"https://{rest}", allow_private=False)
    except BadTarget:
        return
    assert url.raw_host
    assert not url.userinfo


@pytest.mark.anyio
@pytest.mark.parametrize("answer", [[], ["10.0.0.1"], ["93.184.216.34", "::1"], ["64:ff9b::a00:1"], ["fe80::1%2"]])
async def test_a_name_is_judged_afresh_by_all_its_addresses(answer):
    public = ["93.184.216.34", "64:ff9b::5db8:d822"]
    answers = iter([public, answer])
    names = DnsLookups(allow_private=False, resolver=lambda _: next(answers))
    assert [str(address) for address in await names.addresses(1, NAME)] == public
    with pytest.raises(NotPublic):
        await names.addresses(1, NAME)


@pytest.mark.anyio
async def test_slow_names_hold_one_thread_an_agent_and_delay_nobody():
    released, asked = threading.Event(), []

    def resolver(host):
        asked.append(host)
        if host == "slow.example.com":
            released.wait(60)
        return ["93.184.216.34"]

    names = DnsLookups(allow_private=False, resolver=resolver, timeout_s=60)
    url = httpx.URL("https://slow.example.com")
    slow = [asyncio.create_task(names.addresses(agent, url)) for agent in range(50) for _ in range(3)]
    await asyncio.sleep(0)
    assert await names.addresses(50, NAME)
    assert not any(task.done() for task in slow)
    assert asked.count("slow.example.com") <= 50
    released.set()
    assert all(await asyncio.gather(*slow))


@pytest.mark.anyio
async def test_a_look_up_is_given_up():
    released = threading.Event()
    with pytest.raises(NoAnswer):
        await DnsLookups(allow_private=False, resolver=lambda _: released.wait(60) and [], timeout_s=0.01).addresses(
            1, NAME
        )
    released.set()
