from collections import OrderedDict


class Cache:
    """Evicts the entry that was least recently put or got."""

    def __init__(self, capacity):
        self.capacity = capacity
        self.evictions = 0
        self._entries = OrderedDict()

    def put(self, key, value):
        self._entries[key] = value
        self._entries.move_to_end(key)
        if len(self._entries) > self.capacity:
            self._entries.popitem(last=False)
            self.evictions += 1

    def get(self, key, default=None):
        if key not in self:
            return default
        self._entries.move_to_end(key)
        return self._entries[key]

    def __contains__(self, key):
        return key in self._entries

    def __len__(self):
        return len(self._entries)
