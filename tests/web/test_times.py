"""Times in a request, as people and programs write them."""

import pytest

from app.contract.fields import Time

NOON_MS = 1_748_779_200_000


@pytest.mark.parametrize(
    "written",
    [
        "2025-06-01T12:00:00Z",
        "2025-06-01t12:00:00.000z",
        " 2025-06-01 12:00 ",
        "2025-06-01T14:00:00+02:00",
        "2025-06-01T14:00:00 02:00",
        "2025-06-01T14:00:00.000 02:00",
        NOON_MS,
        str(NOON_MS // 1000),
        NOON_MS / 1000,
    ],
)
def test_each_spelling_is_the_same_time(written):
    assert Time().read(written) == NOON_MS


def test_a_date_is_its_midnight():
    assert Time().read("2025-06-01") == Time().read(20250601) == NOON_MS - 12 * 3_600_000


@pytest.mark.parametrize("written", ["01/06/2025", "yesterday", "2025-02-30", "1969-12-31", "9999-01-01", 7, True, []])
def test_anything_else_is_refused(written):
    with pytest.raises(ValueError, match="such as 2025-06-01"):
        Time().read(written)
