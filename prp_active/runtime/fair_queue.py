"""A queue in which no owner's backlog holds up another's."""

import threading
from collections import deque
from collections.abc import Hashable


class FairQueue[T]:
    """Round-robin over owners, and first in, first out for each. Safe for threads."""

    def __init__(self) -> None:
        self._lines: dict[Hashable, deque[T]] = {}
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._lines)

    def push(self, owner: Hashable, item: T) -> None:
        with self._lock:
            self._lines.setdefault(owner, deque()).append(item)

    def peek(self) -> T:
        with self._lock:
            return next(iter(self._lines.values()))[0]

    def pop(self) -> T:
        with self._lock:
            owner = next(iter(self._lines))
            line = self._lines.pop(owner)
            item = line.popleft()
            if line:
                self._lines[owner] = line
            return item
