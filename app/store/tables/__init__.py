"""The tables, one module for each area. Times are epoch milliseconds. Money is text: SQLite has no exact decimal."""

import importlib
import pkgutil

from sqlalchemy import BigInteger, Integer, MetaData
from sqlmodel import SQLModel

# A plain int is 32 bits on PostgreSQL. SQLite's INTEGER is 64 already, and only it can number rows by itself.
Int64 = BigInteger().with_variant(Integer(), "sqlite")


def all_tables() -> MetaData:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return SQLModel.metadata
