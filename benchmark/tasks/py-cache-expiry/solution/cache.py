import math
import time
from collections import OrderedDict

_DEFAULT = object()


class Cache:
    """Evicts the entry that was least recently put or got."""

    def __init__(self, capacity, ttl=None, clock=time.monotonic):
        self.ttl = ttl
        self._clock = clock
        self.capacity = capacity
        self.evictions = 0
        self._entries = OrderedDict()

    def put(self, key, value, ttl=_DEFAULT):
        ttl = self.ttl if ttl is _DEFAULT else ttl
        self._entries[key] = (value, math.inf if ttl is None else self._clock() + ttl)
        self._entries.move_to_end(key)
        if len(self) > self.capacity:
            self._entries.popitem(last=False)
            self.evictions += 1

    def get(self, key, default=None):
        if key not in self:
            return default
        self._entries.move_to_end(key)
        return self._entries[key][0]

    def __contains__(self, key):
        return key in self._entries and self._clock() < self._entries[key][1]

    def __len__(self):
        for key in [key for key in self._entries if key not in self]:
            del self._entries[key]
        return len(self._entries)
