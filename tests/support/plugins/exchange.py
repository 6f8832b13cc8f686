import pytest

from tests.support.exchange import Exchange


@pytest.fixture
def exchange():
    """A loopback exchange of this test's own."""
    with Exchange() as exchange:
        yield exchange
