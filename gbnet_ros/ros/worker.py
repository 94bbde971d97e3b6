"""A thread that works on the newest item, and drops those that it had no time for."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class NewestFirst(Generic[_Item]):
    def __init__(self, work: Callable[[_Item], None]) -> None:
        self._work = work
        self._changed = threading.Condition()
        self._waiting: _Item | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="gbnet_worker", daemon=True)
        self._thread.start()

    def offer(self, item: _Item) -> _Item | None:
        """Return the item that was still waiting, and has been dropped for this one."""
        with self._changed:
            dropped, self._waiting = self._waiting, item
            self._changed.notify()
        return dropped

    def close(self) -> None:
        """Finish the item in hand, and stop."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._waiting is not None)
                item, self._waiting = self._waiting, None
            if self._closed or item is None:
                return
            self._work(item)
