"""What the node has been doing, as a diagnostic status. It is thread-safe."""

import statistics
import threading
import time
from collections import Counter, deque
from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from gbnet_ros.assembly.scans import MISSING
from gbnet_ros.result import Result
from gbnet_ros.ros.intake import LOSS_ADVICE

_WINDOW_S = 3.0  # Rates and problems cover three reports, so that none slips between two.
_SILENCE_S = 3.0  # Three periods of the slowest sensors, at 1 Hz.
_TOLERATED_LOSS = 0.1  # Tracks bridge a missing cloud in ten.
_MAX_EVENTS = 20_000  # A window's worth at over 2 kHz.
_TIMED_FRAMES = 30  # A window's worth at 10 Hz.
_ERRORS = ("refused", "blind", "incomplete")
_EVENTS = ("received", "processed", "dropped", "lost", *_ERRORS)


class Health:
    """Ages come from a steady clock, never from stamps, whose epoch is the sensor's."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._started = self._heard = time.monotonic()
        self._totals: Counter[str] = Counter(dict.fromkeys(_EVENTS, 0))
        self._recent: deque[tuple[float, str, int]] = deque(maxlen=_MAX_EVENTS)
        self._timings: deque[dict[str, float]] = deque(maxlen=_TIMED_FRAMES)
        self._latest: dict[str, object] = {}
        self._warnings: tuple[str, ...] = ()
        self._errors: dict[str, str] = {}  # The last reason for each kind of event.

    def count(self, event: str, number: int = 1) -> None:
        with self._lock:
            self._totals[event] += number
            self._recent.append((time.monotonic(), event, number))
            if event == "received":
                self._heard = time.monotonic()

    def excuse_silence(self) -> None:
        """No cloud is due yet: count the silence from now."""
        self._heard = time.monotonic()

    def processed(self, result: Result, publish_ms: float) -> None:
        if result.error:
            self._errors["blind"] = result.error
            self.count("blind")
        if missing := [text for text in result.warnings if text.startswith(MISSING)]:
            self._errors["incomplete"] = "; ".join(missing)
            self.count("incomplete")
        self.count("processed")
        with self._lock:
            self._totals.update(result.skipped)
            self._timings.append(result.timing_ms | {"publish": publish_ms})
            self._warnings = tuple(text for text in result.warnings if text not in missing)
            self._latest = {
                "frame_id": result.cloud.frame_id,
                "sensors": len(result.cloud.sensors.starts),
                "points": len(result.cloud.xyz),
                "objects": len(result.objects),
                "sensor_height_m": f"{result.level.height_m:.2f}",
            }

    def refused(self, reason: str) -> None:
        self._errors["refused"] = reason
        self.count("refused")

    def status(
        self, facts: dict[str, str], explain_silence: Callable[[], str], warnings: list[str]
    ) -> DiagnosticStatus:
        now = time.monotonic()
        with self._lock:
            while self._recent and self._recent[0][0] < now - _WINDOW_S:
                self._recent.popleft()
            recent: Counter[str] = Counter()
            for _, event, number in self._recent:
                recent[event] += number
            span_s = min(_WINDOW_S, now - self._started + 1e-3)
            values = {**facts, **self._latest, **self._totals}
            values |= {
                "input_hz": f"{recent['received'] / span_s:.1f}",
                "output_hz": f"{recent['processed'] / span_s:.1f}",
            }
            for stage in self._timings[-1] if self._timings else ():
                values[f"{stage}_ms"] = f"{statistics.median(t[stage] for t in self._timings):.2f}"

        level, problems = (
            DiagnosticStatus.WARN,
            [*self._warnings, *warnings] if recent["processed"] else [],
        )
        if now - self._heard > _SILENCE_S:
            problems.append(explain_silence())
        if recent["lost"] > _TOLERATED_LOSS * recent["received"]:
            advice = (
                LOSS_ADVICE if facts["reliability"] == "best_effort" else "lower their rate or size"
            )
            problems.append(f"clouds are being lost in transport: {advice}")
        if recent["dropped"] > _TOLERATED_LOSS * recent["received"]:
            problems.append(
                "clouds come faster than they are processed: the newest is taken each time"
            )
        if errors := [self._errors[event] for event in _ERRORS if recent[event]]:
            level, problems = DiagnosticStatus.ERROR, errors + problems
        return DiagnosticStatus(
            level=level if problems else DiagnosticStatus.OK,
            message="; ".join(problems)
            or ("running" if self._totals["processed"] else "waiting for clouds"),
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
