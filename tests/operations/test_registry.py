"""Operations are listed by hand, so that moving a file cannot drop one in silence."""

import importlib
import pkgutil

from app import operations
from app.operations.operation import Operation
from app.operations.registry import OPERATIONS


def test_every_operation_that_is_defined_is_listed_once():
    modules = [
        importlib.import_module(each.name) for each in pkgutil.iter_modules(operations.__path__, "app.operations.")
    ]
    defined = {value.name for module in modules for value in vars(module).values() if isinstance(value, Operation)}
    assert sorted(each.name for each in OPERATIONS) == sorted(defined)
