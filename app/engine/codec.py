"""The one JSON form of the league's values: compact, with decimals as plain strings."""

from msgspec.json import Encoder

from app.engine.money import plain

encode = Encoder(decimal_format=plain).encode
# Keys in order, so that anyone can rebuild the exact bytes from the parsed value.
encode_canonical = Encoder(decimal_format=plain, order="sorted").encode
