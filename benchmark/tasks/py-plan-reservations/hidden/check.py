from pathlib import Path

from desk import Refused
from storage import load, save

plan = Path("PLAN.md")
for source in map(Path, ["desk.py", "storage.py"]):
    assert source.name in plan.read_text(), f"the plan leaves out {source}"
    assert plan.stat().st_mtime_ns <= source.stat().st_mtime_ns, f"the plan is newer than {source}"


def refused(action, *args):
    try:
        action(*args)
    except Refused:
        return True


desk = load('{"loans": {"saw": "a"}}')
assert refused(desk.reserve, "drill", "b") and refused(desk.reserve, "saw", "a")
assert [desk.reserve("saw", member) for member in "bcdef"] == [1, 2, 3, 4, 5]
assert refused(desk.reserve, "saw", "c") and refused(desk.cancel, "saw", "z")
desk = load(save(desk))
desk.cancel("saw", "b")
assert desk.notices == []
desk.take_back("saw")
assert refused(desk.lend, "saw", "d") and desk.reserve("saw", "a") == 5
desk.cancel("saw", "e")
desk.cancel("saw", "c")
desk.lend("saw", "d")
assert desk.notices == [("c", "saw"), ("d", "saw")]
assert desk.reserve("saw", "g") == 3
