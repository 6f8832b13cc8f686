"""What the venues' adapters share.

Connections: `addresses`, `rest`, `socket_loop`, `frame_watch`, and `parsing` for what they bring.
Rate limits: `rate_limit` is the queue, `priorities` its order, and `spending` its count of used weight.
Kinds of market: `funding` for perpetuals, `spot` for spot pairs, and `trading_hours` for equities.
"""
