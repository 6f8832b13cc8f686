"""Requests to receivers on loopback, under names that only a made-up resolver knows."""

import shutil
import ssl
import subprocess

import pytest

from app.webhooks.dns import DnsLookups
from app.webhooks.sending import Sender
from tests.support.programs import missing
from tests.support.receiver import Receiver

pytestmark = pytest.mark.anyio


async def post(url, *, tls=None, allow_private=True, resolver=lambda _: ["127.0.0.1"], **options):
    names = DnsLookups(allow_private=allow_private, resolver=resolver)
    sender = Sender(names, tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), allow_private=allow_private, **options)
    return (await sender.attempt(1, url, {}, b"{}")).error


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """The server's context and the client's, for hooks.example.com."""
    if shutil.which("openssl") is None:
        missing("openssl is not installed")
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert "
        "-subj /CN=receiver -addext subjectAltName=DNS:hooks.example.com"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(folder / "cert", folder / "key")
    return serving, ssl.create_default_context(cafile=folder / "cert")


async def test_it_connects_to_the_checked_address_under_the_name(certificate):
    serving, trusting = certificate
    asked = []
    with Receiver(tls=serving) as receiver:
        host = f"hooks.example.com:{receiver.server_port}"
        error = await post(f"https://{host}/a?b#c", tls=trusting, resolver=lambda n: asked.append(n) or ["127.0.0.1"])
        assert (error, asked) == (None, ["hooks.example.com"])
        assert "certificate" in await post(f"https://other.example.com:{receiver.server_port}", tls=trusting)
        assert [(request.path, request.headers["host"]) for request in receiver.requests] == [("/a?b", host)]


async def test_a_name_that_has_turned_private_gets_no_request(certificate):
    serving, trusting = certificate
    with Receiver(tls=serving) as receiver:
        error = await post(f"https://hooks.example.com:{receiver.server_port}", tls=trusting, allow_private=False)
        assert "public internet" in error
        assert receiver.requests == []


async def test_no_redirect_is_followed_and_no_proxy_used(monkeypatch):
    with Receiver() as elsewhere, Receiver(307, {"location": elsewhere.url}) as receiver:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name)
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{elsewhere.server_port}")
        assert await post(receiver.url) == "The receiver answered 307. Redirects are not followed."
        assert (len(receiver.requests), elsewhere.requests) == (1, [])


async def test_the_answer_is_bounded_in_size_and_time():
    with Receiver(200, {"content-length": str(10**12)}) as receiver:
        assert await post(receiver.url) is None
        receiver.headers = {"padding": "x" * 1_000_000}
        assert "not HTTP" in await post(receiver.url)
        receiver.answering.clear()
        assert "in time" in await post(receiver.url, timeout_s=0.2)
