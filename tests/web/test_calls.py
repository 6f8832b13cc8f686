import pytest

from app.access.keys import address_hmac
from app.settings import Settings
from app.web.calls import client_address

PROXIES = "192.0.2.0/28, 2001:db8:aaaa::/48"


def address_of(peer, *lines, header="x-forwarded-for", **settings):
    scope = {"client": peer and (peer, 1), "headers": [(header.encode(), line.encode("latin-1")) for line in lines]}
    return client_address(scope, Settings(**settings))


def test_no_proxy_is_trusted_by_default():
    assert address_of("127.0.0.1", "203.0.113.9") == "127.0.0.1"


@pytest.mark.parametrize(
    ("peer", "lines", "expected"),
    [
        ("198.51.100.7", ["203.0.113.9"], "198.51.100.7"),
        ("192.0.2.1", ["203.0.113.9"], "203.0.113.9"),
        ("::ffff:192.0.2.1", ["203.0.113.9"], "203.0.113.9"),
        ("192.0.2.1", ["198.51.100.66, 203.0.113.9"], "203.0.113.9"),
        ("192.0.2.1", ["198.51.100.66", "203.0.113.9"], "203.0.113.9"),
        ("192.0.2.1", ["192.0.2.3, 203.0.113.9 ,2001:db8:aaaa::2,192.0.2.2"], "203.0.113.9"),
        ("192.0.2.1", ["203.0.113.9:4711"], "203.0.113.9"),
        ("192.0.2.1", ["[2001:DB8::9]:4711"], "2001:db8::9"),
        ("192.0.2.1", ["2001:db8::9%eth0"], "2001:db8::9"),
        ("192.0.2.1", ["198.51.100.66, unknown"], "192.0.2.1"),
        ("192.0.2.1", ["\xff" * 5000], "192.0.2.1"),
        ("192.0.2.1", [], "192.0.2.1"),
        (None, ["203.0.113.9"], ""),
    ],
)
def test_the_caller_is_the_nearest_hop_that_is_no_trusted_proxy(peer, lines, expected):
    assert address_of(peer, *lines, trusted_proxies=PROXIES) == expected


def test_only_the_chosen_header_is_read():
    settings = {"trusted_proxies": PROXIES, "address_header": "CF-Connecting-IP"}
    assert address_of("192.0.2.1", "203.0.113.9", header="cf-connecting-ip", **settings) == "203.0.113.9"
    assert address_of("192.0.2.1", "203.0.113.9", **settings) == "192.0.2.1"


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("2001:db8:0:1::1", "2001:db8:0:1:ffff::2", True),
        ("2001:db8:0:1::1", "2001:db8:0:2::1", False),
        ("203.0.113.9", "::ffff:203.0.113.9", True),
        ("::ffff:203.0.113.9", "::ffff:203.0.113.10", False),
    ],
)
def test_what_counts_as_one_address(one, other, same):
    assert (address_hmac(b"salt", one) == address_hmac(b"salt", other)) is same
    assert address_hmac(b"salt", one) != address_hmac(b"pepper", one)
