"""The server's log. It never holds a client's address or a key."""

import logging
import time


def start_logging() -> None:
    formatter = logging.Formatter("%(asctime)sZ %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    # Libraries say whom they talk to at lower levels: uvicorn names a socket's client, and httpx a webhook's address.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("app", "agents_house"):
        logging.getLogger(package).setLevel(logging.INFO)
