"""A cached property for objects that a fit's threads share."""

from __future__ import annotations

import threading
from typing import Any, Callable, Generic, TypeVar

Value = TypeVar("Value")


class cached(Generic[Value]):
    """Worked out once for each instance. `functools.cached_property` makes threads wait for other instances up to
    Python 3.11, and lets them repeat the work from 3.12 on."""

    def __init__(self, function: Callable[[Any], Value]) -> None:
        self._function, self.__doc__ = function, function.__doc__
        self._locks: dict[int, Any] = {}

    def __get__(self, instance: Any, _: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        values, name = vars(instance), self._function.__name__
        try:
            with self._locks.setdefault(id(instance), threading.Lock()):
                if name not in values:
                    values[name] = self._function(instance)
        finally:
            self._locks.pop(id(instance), None)
        return values[name]
