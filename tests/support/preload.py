"""Imported once by the process from which test servers are forked."""

import psycopg  # noqa: F401

import app.cli.main
import app.cli.server
import app.cli.venues  # noqa: F401
from app.operations.catalogue import all_operations
from app.operations.names import read_name

all_operations()
read_name("Warm")
