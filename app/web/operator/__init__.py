"""The operator's page. It exists only if a password has been set."""

from starlette.routing import BaseRoute

from app.runtime.league import League
from app.web.operator.page import OperatorPage
from app.web.operator.sessions import Sessions


def operator_routes(league: League) -> list[BaseRoute]:
    if (password_hash := league.settings.operator_password_hash) is None:
        return []
    return OperatorPage(league, Sessions(league.secret, password_hash.get_secret_value())).routes()
