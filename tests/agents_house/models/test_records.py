import pytest

from agents_house.models.records import Record, _parts
from app.engine.codec import encode


@pytest.mark.parametrize("letter", ["a", "\n", "\x01", "語"])
@pytest.mark.parametrize("reply_length", [0, 53_998, 70_000])
def test_long_texts_are_sent_whole_in_requests_that_fit(letter, reply_length):
    texts = {"prompt": f"<{letter * 100_000}>", "raw_reply": letter * reply_length}
    parts = _parts(Record(at="", snapshot_id="", stage="decide", **texts))
    assert {name: "".join(part.get(name, "") for part in parts) for name in texts} == texts
    assert all(53_000 < len(encode(part)) < 54_100 for part in parts[:-1])
