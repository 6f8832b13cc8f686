"""How an agent's calls to its model went, as its logged decisions report them."""

from msgspec import Struct


class ModelCalls(Struct, frozen=True, omit_defaults=True, gc=False):
    """`model_calls` includes the other two."""

    model_calls: int = 0
    failed_calls: int = 0
    unreadable_calls: int = 0

    @property
    def never_answered(self) -> bool:
        return 0 < self.model_calls == self.failed_calls + self.unreadable_calls


NO_CALLS = ModelCalls()
