from cache import Cache

now = 0
cache = Cache(3, ttl=10, clock=lambda: now)
cache.put("kept", None, ttl=None)
cache.put("usual", 1)
cache.put("brief", 2, ttl=5)
cache.put("never", 3, ttl=0)
assert (len(cache), cache.evictions, "never" in cache) == (3, 0, False)
now = 5
cache.put("new", 4)
assert cache.evictions == 0 and "kept" in cache and cache.get("brief", "gone") == "gone"
now = 9
assert cache.get("usual") == 1
cache.put("new", 5)
now = 10
assert len(cache) == 2 and "usual" not in cache
now = 18
assert cache.get("new") == 5 and cache.get("kept", "gone") is None

plain = Cache(2)
plain.put("a", 1)
plain.put("b", 2)
plain.get("a")
assert "b" in plain
plain.put("c", 3)
assert ("a" in plain, "b" in plain, plain.evictions) == (True, False, 1)
