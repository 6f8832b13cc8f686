import ssl

import pytest

from app.venues.common.addresses import http_client


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("url", "reads_them"),
    [("https://127.0.0.1:9", True), ("HTTPS://127.0.0.1:9", True), ("http://127.0.0.1:9", False)],
)
async def test_certificates_are_read_for_https_alone(monkeypatch, url, reads_them):
    read = []
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda context, *_: read.append(context))
    async with http_client(url):
        assert [context.verify_mode for context in read] == [ssl.CERT_REQUIRED] * reads_them
