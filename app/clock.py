"""The league's clock. Its time cannot be undone, so it follows a jump (a step) of the machine's only on evidence."""

import logging
import time
from collections import deque

from app.engine.times import DAY_MS, MINUTE_MS, SECOND_MS
from app.venues.registry import spec_of

log = logging.getLogger(__name__)

# A correction up to this size needs no evidence.
SMALL_STEP_MS = SECOND_MS
# How long a step must last where no venue can confirm it.
UNCONFIRMED_STEP_WAIT_MS = 30 * SECOND_MS

_JITTER_MS = 20
# How far a venue's timestamp may be from a time and still agree with it, and how long the latest one counts.
_AGREEMENT_MS = 2 * SECOND_MS
_WRONG_START_MS = MINUTE_MS
# A feed is busy if it sent this many stamps in this time.
_BUSY_STAMPS, _BUSY_MS = 20, 10 * SECOND_MS


class Machine:
    """The machine's wall and monotonic clocks. A league reads them only here, so a test can replace them."""

    def wall_ns(self) -> int:
        return time.time_ns()

    def monotonic_ns(self) -> int:
        return time.monotonic_ns()

    def monotonic_ms(self) -> int:
        return self.monotonic_ns() // 1_000_000

    def epoch_ms(self) -> int:
        """Wall time minus monotonic time, which changes only when the clock steps or the machine is suspended."""
        while True:
            before_ns, wall_ns, after_ns = self.monotonic_ns(), self.wall_ns(), self.monotonic_ns()
            if after_ns - before_ns < _JITTER_MS * 500_000:
                return (wall_ns - before_ns) // 1_000_000


def describe_step(step_ms: int) -> str:
    return f"{abs(step_ms) / 1000:,.1f} s {'ahead' if step_ms > 0 else 'back'}"


class Clock:
    """The machine's time plus `offset_ms`. After `guard`, it ignores unconfirmed steps of the machine's clock.

    An epoch here is a clock's time minus monotonic time, so clocks that agree have the same one.
    """

    def __init__(self, offset_ms: int = 0, machine: Machine | None = None) -> None:
        self.machine = machine or Machine()
        self.offset_ms = offset_ms
        # A step of the machine's clock that this clock has not followed.
        self.step_ms = 0
        # Whether a venue has agreed with this clock, or set it, since the start.
        self.is_confirmed = False
        self._epoch_ms: int | None = None
        self._needs_evidence = False
        self._unopposed_since_ms = 0
        self._service_epoch_ms: int | None = None
        # For each venue, when its latest stamp arrived and how far that was ahead of this clock.
        self._leads: dict[str, tuple[int, int]] = {}
        self._stamps_ms: dict[str, int] = {}
        self._arrivals_ms: deque[int] = deque(maxlen=_BUSY_STAMPS)

    def now_ms(self) -> int:
        wall_ms = self.machine.wall_ns() // 1_000_000
        if self._epoch_ms is None:
            return wall_ms + self.offset_ms
        if not self.step_ms and abs(wall_ms - self.machine.monotonic_ns() // 1_000_000 - self._epoch_ms) < _JITTER_MS:
            return wall_ms + self.offset_ms
        self._look_at_machine(self._epoch_ms)
        return self.machine.monotonic_ms() + self._epoch_ms + self.offset_ms

    def guard(self, *, needs_evidence: bool) -> None:
        """Starts guarding against steps. Without `needs_evidence`, one that nothing contradicts is followed later."""
        self._needs_evidence = needs_evidence
        if self._epoch_ms is None:
            self._epoch_ms = self.machine.epoch_ms()

    def set_epoch(self, epoch_ms: int) -> None:
        """Sets the clock at once, from a trusted source."""
        self.offset_ms = epoch_ms - (self.machine.epoch_ms() if self._epoch_ms is None else self._epoch_ms)

    # Evidence

    def note_stamp(self, venue: str, at_ms: int) -> None:
        """Records a book's timestamp. Call it before using the book, since it may correct the clock."""
        if self._epoch_ms is None:
            return
        lead_ms, arrival_ms = at_ms - self.now_ms(), self.machine.monotonic_ms()
        has_gone_back = at_ms < self._stamps_ms.get(venue, 0) - SMALL_STEP_MS
        self._leads[venue], self._stamps_ms[venue] = (arrival_ms, lead_ms), at_ms
        self._arrivals_ms.append(arrival_ms)
        if self.step_ms or self._service_epoch_ms is not None or not self.is_confirmed:
            self._weigh_stamp(venue, lead_ms, has_gone_back)

    def note_time_service(self, epoch_ms: int) -> None:
        """Records a time service's answer. A large correction needs the machine's clock or a timestamp to agree."""
        correction_ms = epoch_ms - (self.now_ms() - self.machine.monotonic_ms())
        self._service_epoch_ms = None
        if abs(correction_ms) <= SMALL_STEP_MS:
            self.set_epoch(epoch_ms)
            self.is_confirmed = True
        elif self.step_ms and _agrees(correction_ms, self.step_ms):
            self._move(correction_ms, "the machine's clock and the venue's time service agree")
        else:
            self._service_epoch_ms = epoch_ms

    def trust_time_service(self) -> None:
        """Applies the time service's correction unconfirmed, for a start at which no venue sent a timestamp."""
        if correction_ms := self.disputed_correction_ms():
            self._move(correction_ms, "the venue's time service says so, and no venue's messages say otherwise")
            self.is_confirmed = False

    def disputed_correction_ms(self) -> int:
        """The time service's correction that no venue's timestamp has confirmed yet, or zero."""
        return (
            0
            if self._service_epoch_ms is None
            else self._service_epoch_ms - (self.now_ms() - self.machine.monotonic_ms())
        )

    def disagrees_with_stamps(self) -> bool:
        return any(abs(lead_ms) > _AGREEMENT_MS for lead_ms in self._recent_leads().values())

    def _weigh_stamp(self, venue: str, lead_ms: int, has_gone_back: bool) -> None:
        correction_ms = self.disputed_correction_ms()
        # A late book looks like a small step back, but stamps that are only late neither go back nor stay unopposed.
        is_sure = has_gone_back or self.machine.monotonic_ms() - self._unopposed_since_ms >= UNCONFIRMED_STEP_WAIT_MS
        # The machine's clock may have stepped along with the true time, or have been put right.
        for step_ms in (self.step_ms, self.step_ms - self.offset_ms) if self.step_ms else ():
            if _agrees(lead_ms, step_ms) and (is_sure or not -UNCONFIRMED_STEP_WAIT_MS < step_ms < 0):
                self._move(step_ms, f"the machine's clock and the messages of {venue} agree")
                return
        if correction_ms and _agrees(lead_ms, correction_ms):
            if not any(abs(lead) < abs(lead - correction_ms) for lead in self._recent_leads().values()):
                self._move(correction_ms, f"the time service and the messages of {venue} agree")
        elif abs(lead_ms) <= _AGREEMENT_MS:
            self.is_confirmed, self._unopposed_since_ms = True, self.machine.monotonic_ms()
        elif not self.is_confirmed and spec_of(venue).stamps_books and abs(lead_ms) > _WRONG_START_MS:
            # A book can be late but never early, so a time service that is a little ahead of it is the more exact.
            is_late = 0 < correction_ms - lead_ms < UNCONFIRMED_STEP_WAIT_MS
            reason = f"the messages of {venue} show that it was wrong at the start"
            self._move(correction_ms if is_late else lead_ms, reason)

    def _recent_leads(self) -> dict[str, int]:
        since_ms = self.machine.monotonic_ms() - _AGREEMENT_MS
        return {venue: lead_ms for venue, (at_ms, lead_ms) in self._leads.items() if at_ms >= since_ms}

    # Steps

    def _look_at_machine(self, epoch_ms: int) -> None:
        step_ms = self.machine.epoch_ms() - epoch_ms
        is_large = abs(step_ms) > SMALL_STEP_MS
        if not is_large or abs(step_ms - self.offset_ms) <= SMALL_STEP_MS:
            if is_large or self.step_ms:
                log.warning("The machine's clock has stepped into line with the league's")
            self._epoch_ms, self.step_ms, self.offset_ms = epoch_ms + step_ms, 0, 0 if is_large else self.offset_ms
            return
        if abs(step_ms - self.step_ms) > SMALL_STEP_MS:
            self._unopposed_since_ms = self.machine.monotonic_ms()
            log.warning(
                "The machine's clock has stepped %s. The league keeps its own time until the step is confirmed. "
                "Check what sets this machine's clock.",
                describe_step(step_ms),
            )
        self.step_ms = step_ms
        if self._needs_evidence:
            return
        if self.machine.monotonic_ms() - self._unopposed_since_ms >= UNCONFIRMED_STEP_WAIT_MS:
            self._move(step_ms, "the step has lasted, and no venue contradicts it")
        elif 0 < step_ms < DAY_MS and not self._has_busy_feed():
            self._move(step_ms, "the machine may have been suspended, and no venue can say")

    def _has_busy_feed(self) -> bool:
        return len(self._arrivals_ms) == _BUSY_STAMPS and self.machine.monotonic_ms() - self._arrivals_ms[0] < _BUSY_MS

    def _move(self, step_ms: int, reason: str) -> None:
        if self._epoch_ms is not None:
            self._epoch_ms += self.step_ms
        self.offset_ms += step_ms - self.step_ms
        self.step_ms, self._service_epoch_ms, self.is_confirmed = 0, None, True
        self._leads.clear()
        log.warning("The league's clock moves %s: %s", describe_step(step_ms), reason)


def _agrees(lead_ms: int, step_ms: int) -> bool:
    """Whether a time that is `lead_ms` ahead of the clock confirms the step."""
    return abs(lead_ms - step_ms) <= _AGREEMENT_MS and abs(lead_ms - step_ms) < abs(lead_ms)
