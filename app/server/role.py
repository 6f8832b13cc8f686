"""The parts of a league that can run in processes of their own."""

from enum import StrEnum


class Role(StrEnum):
    ALL = "all"
    API = "api"
    ENGINE = "engine"
    JOBS = "jobs"
