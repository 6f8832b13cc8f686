"""A column of JSON that is stored with its usual phrases cut to one character each, which more than halves it.

JSON holds no raw control character, so those are the codes: the first names the phrase list, and each later one a
phrase of that list. Any other text, such as the first release's, is stored and read as it is.

Deflate would shrink it little more once it was text again, and releases the interpreter's lock for each row, which
makes a commit wait for the event loop each time.
"""

from sqlalchemy import Dialect, String, TypeDecorator

# STORED DATA DEPENDS ON THESE. Never change or reorder a list or a phrase. Add a phrase only at the end of its list,
# up to 31, and a list only at the end, with a migration so that an older release refuses the store.
# A text takes the first list whose key is near its start. Phrases are separated by white space.
# In the ledger, a position's id with its quotes and the type `funding.booked` stay as they are, for SQL to search.
_PHRASES = {
    '"data":{"order":{': """
        {"agent": ,"at":"20 Z","data":{"order":{ "fill":{"ask":" ","at_ms":1 ,"basis":"quote","bid":" ","fee":"
        ","fee_rate":"0.000 ","liquidity":"taker","price":" ","slippage":"0.000 "},"id":"ord_
        ","intent":"entry","market":" ","intent":"exit","market":" bybit: hyperliquid: ","placed_ms":1 ,"position_id":
        ,"qty":" ","remark":" ","side":"buy","status":" ","side":"sell","status":" filled"," stop":" ","target":"
        type":"market"}," risk":" ","rulebook":" profit":" "},"prev":" ","seq": ,"type":"order.filled","v":1}
    """,
    '"data":{"trade":{': """
        {"agent": ,"at":"20 Z","data":{"trade":{"closed_ms":1 ,"entry_price":" ","exit_price":" ","exit_reason":"
        ","exit_remark":" ","fees":" ","funding":" ","id": ,"market":" bybit: hyperliquid: ","opened_ms":1 ,"pnl":"
        ","qty":" ","r":" ","remark":" ","risk":" ","rulebook":" ","side":"long"}},"prev":" ","side":"short"}},"prev":"
        ","seq": ,"type":"trade.finished","v":1}
    """,
    '"data":{"amount":': """
        {"agent": ,"at":"20 Z","data":{"amount":" ","market":" bybit: hyperliquid: ","position_id": ,"price":"
        ","price_basis":" ","qty":" ","rate":" ","settled_ms":1 00000},"prev":" ","seq": ,"v":1}
    """,
    '{"outcome":{': """
        {"outcome":{"seq": ,"position":{"id":"pos_ ","market":" bybit: hyperliquid: ","side":"long","rulebook":"
        ","side":"short","rulebook":" ","qty":" ","entry_price":" ","stop":" ","risk":" ","fees":" ","entered_qty":"
        ","entered_value":" ","opened_ms":1 ,"sized_ms":1 ,"stop_set_ms":1 ,"target_set_ms":1 ,"target":" ,"remark":"
        ,"mid":" },"fingerprint":" ,"order_seq": ,"trade_seq":
    """,
    '{"id":"ord_': """
        {"id":"ord_ ","market":" bybit: hyperliquid: ","side":"buy","type":" ","side":"sell","type":"
        ","intent":"entry","status":" ","intent":"exit","status":" filled","qty":" ","placed_ms":1 ,"price":" ,"stop":"
        ","target":" ,"position_id":"pos_ ","fill":{"at_ms":1 ","fee":" ","fee_rate":"0.000 ","slippage":"0.000
        ","liquidity":"taker","bid":" ","ask":" ","basis":"quote"} ,"remark":"
    """,
    '{"id":"pos_': """
        {"id":"pos_ ","market":" bybit: hyperliquid: ","side":"long","rulebook":" ","side":"short","rulebook":"
        ","qty":" ","entry_price":" ","exit_price":" ","pnl":" ","fees":" ","funding":" ","risk":" ","r":"
        ","exit_reason":" ","opened_ms":1 ,"closed_ms":1 ,"remark":" ","exit_remark":"
    """,
}
_LISTS = {
    chr(number): (key, [(phrase, chr(code)) for code, phrase in enumerate(phrases.split(), 1)])
    for number, (key, phrases) in enumerate(_PHRASES.items(), 1)
}
_START = 90


def abbreviate(text: str) -> str:
    """Only each phrase's first occurrence is replaced: it seldom has a second, and looking doubles the time."""
    if text.startswith("{") and text.isprintable():
        for mark, (key, codes) in _LISTS.items():
            if key in text[:_START]:
                for phrase, code in codes:
                    text = text.replace(phrase, code, 1)
                return mark + text
    return text


def expand(stored: str) -> str:
    if (found := _LISTS.get(stored[:1])) is None:
        return stored
    text = stored[1:]
    for phrase, code in found[1]:
        text = text.replace(code, phrase, 1)
    return text


class Abbreviated(TypeDecorator[str]):
    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and abbreviate(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and expand(value)
