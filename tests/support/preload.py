"""Imported once by the process from which test servers are forked."""

# ruff: noqa: E402

import gc

# Nearly all that an import makes lives for ever, so looking for garbage in it is wasted.
gc.disable()

import psycopg  # noqa: F401

import app.cli.main
import app.cli.server
import app.venues.live  # noqa: F401
from app.moderation.names import read_name
from app.store.db.schema import known_schemas
from app.web.mcp.server import _tools

known_schemas()
_tools(False)
_tools(True)
read_name("Warm")
# Or the collector would touch, and so copy, all of this memory in each server.
gc.freeze()
gc.enable()
