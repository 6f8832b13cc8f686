"""A column of JSON that is stored as its values alone, without the keys around them, which halves it.

The first character, a control character, names a template. The values follow, separated by tabs. Any other text, such
as the first release's, is stored and read as it is.

Deflate would shrink it little more once it was text again, and releases the interpreter's lock for each row, which
makes a commit wait for the event loop each time.
"""

import re

from sqlalchemy import Dialect, String, TypeDecorator

# STORED DATA DEPENDS ON THESE. Never change or reorder a template. Add one only at the end, with a migration so that
# an older release refuses the store.
# A text takes the first template whose key is near its start. A template is pieces in order, each of which a text may
# lack. In a piece, `$` stands for a value. The piece `*` keeps whatever comes before the next one, as the end does.
# In the ledger, a position's id with its quotes, the numbers in an order's id, and the types of funding and amends stay
# as they are, for SQL to search.
_TEMPLATES = {
    '"data":{"order":{': """
        {"agent":$ ,"at":"20$","data":{"order":{ "expires_ms":1$, "fill":{"ask":"$" ,"at_ms":1$
        ,"basis":"quote","bid":"$" ,"book_ms":1$,"depth":"book" ,"depth":"flat" * ,"fee":"$" ,"fee_rate":"0.000$"
        ,"levels":[["$" ,"$"]] ,"liquidity":"taker","price":"$" * ,"slippage":"0.000$"}, * "id":"ord_$"
        ,"intent":"entry","market":"$" ,"intent":"exit","market":"$" * ,"placed_ms":1$ * ,"position_id":$ ,"price":"$"
        ,"qty":"$" ,"remark":"$" ,"side":"$","status":"filled" ,"stop":"$" ,"target":"$" ,"type":"market"},"risk":"$"
        ,"rulebook":"open/$" ,"rulebook":"$" ,"type":"market"},"profit":"$" * },"prev":"$"
        ,"seq":$,"type":"order.filled","v":1}
    """,
    '"data":{"trade":{': """
        {"agent":$ ,"at":"20$" ,"data":{"trade":{"closed_ms":1$ ,"entry_price":"$" ,"exit_price":"$"
        ,"exit_reason":"close" ,"exit_reason":"$" ,"exit_remark":"$" ,"fees":"$" ,"funding":"$" ,"id":$
        ,"market":"bybit:$" ,"market":"hyperliquid:$" ,"market":"$" ,"opened_ms":1$ ,"pnl":"$" ,"qty":"$" ,"r":"$"
        ,"remark":"$" * ,"risk":"$" ,"rulebook":"open/$" ,"rulebook":"$" ,"side":"$" * }},"prev":"$"
        ,"seq":$,"type":"trade.finished","v":1}
    """,
    '"data":{"amount":': """
        {"agent":$ ,"at":"20$" ,"data":{"amount":"$" ,"market":"bybit:$" ,"market":"hyperliquid:$" ,"market":"$"
        ,"position_id":$ ,"price":"$" ,"price_basis":"$" ,"qty":"$" ,"rate":"$" ,"settled_ms":1$ },"prev":"$" ,"seq":$
    """,
    '{"outcome":{': """
        {"outcome":{"seq":$ * ,"mid":"$" * },"fingerprint":"$" ,"order_seq":$ ,"trade_seq":$ ,"opened":$
    """,
    '{"id":"ord_': """
        {"id":"ord_$" ,"market":"bybit:$" ,"market":"hyperliquid:$" ,"market":"$" ,"side":"$"
        ,"type":"market","intent":"$" ,"type":"$" ,"intent":"$" ,"status":"filled","qty":"$" * ,"placed_ms":1$
        ,"price":"$" ,"stop":"$" ,"target":"$" * ,"position_id":"pos_$" ,"fill":{"at_ms":1$ ,"price":"$" ,"fee":"$"
        ,"fee_rate":"0.000$" ,"slippage":"0.000$" ,"liquidity":"taker","bid":"$" ,"ask":"$","basis":"quote"
        ,"depth":"flat" ,"depth":"book","book_ms":1$ ,"levels":[["$" ,"$"]] * },"remark":"$"
    """,
    '{"id":"pos_': """
        {"id":"pos_$" ,"market":"bybit:$" ,"market":"hyperliquid:$" ,"market":"$" ,"side":"$" ,"rulebook":"open/$"
        ,"rulebook":"$" ,"qty":"$" ,"entry_price":"$" ,"exit_price":"$" ,"pnl":"$" ,"fees":"$" ,"funding":"$"
        ,"risk":"$" ,"r":"$" ,"exit_reason":"close" ,"exit_reason":"$" ,"opened_ms":1$ ,"closed_ms":1$ ,"remark":"$"
        ,"exit_remark":"$"
    """,
}
_START = 90


class _Template:
    def __init__(self, written: str) -> None:
        pieces, pattern = written.split(), ""
        # What stands before and after each value. A piece with no `$` stores its last character, as a sign of it.
        self.surrounds: list[tuple[str, str]] = []
        for piece, following in zip(pieces, [*pieces[1:], ""], strict=True):
            before, has_value, after = piece.partition("$")
            if piece == "*":
                before, value = "", f".*?(?={re.escape(following.partition('$')[0])})"
            elif has_value:
                value = '[^"]++' if after.startswith('"') else "[^,}]++"
            else:
                before, value = piece[:-1], re.escape(piece[-1])
            pattern += f"(?:{re.escape(before)}({value}){re.escape(after)}|)"
            self.surrounds.append((before, after))
        self.surrounds.append(("", ""))
        self.pattern = re.compile(f"{pattern}(.*)", re.DOTALL)


_BY_KEY = [(key, chr(number), _Template(written)) for number, (key, written) in enumerate(_TEMPLATES.items(), 1)]
_BY_MARK = {mark: template for _, mark, template in _BY_KEY}


def abbreviate(text: str) -> str:
    if text.startswith("{") and "\t" not in text:
        start = text[:_START]
        for key, mark, template in _BY_KEY:
            if key in start and (match := template.pattern.match(text)):
                return mark + "\t".join(match.groups(""))
    return text


def expand(stored: str) -> str:
    if (template := _BY_MARK.get(stored[:1])) is None:
        return stored
    pieces = zip(template.surrounds, stored[1:].split("\t"), strict=True)
    return "".join([f"{before}{value}{after}" for (before, after), value in pieces if value])


class Abbreviated(TypeDecorator[str]):
    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and abbreviate(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and expand(value)
