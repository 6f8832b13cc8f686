import pytest

from tests.support.exchange import Exchange


@pytest.fixture
def exchange(request):
    """A loopback exchange of this test's own."""
    world = request.getfixturevalue("world") if "world" in request.fixturenames else None
    with Exchange(world=world) as exchange:
        yield exchange
