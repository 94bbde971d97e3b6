"""The time that each stage of a frame takes."""

import time


class StageTimer:
    def __init__(self, decode_ms: float = 0.0) -> None:
        self._laps, self._last = {"decode": decode_ms}, time.perf_counter()

    def lap(self, stage: str) -> None:
        """Add the time since the last lap to `stage`."""
        now = time.perf_counter()
        self._laps[stage] = self._laps.get(stage, 0.0) + (now - self._last) * 1e3
        self._last = now

    def close(self) -> dict[str, float]:
        """Return the milliseconds of each stage, and their `total`."""
        return self._laps | {"total": sum(self._laps.values())}
