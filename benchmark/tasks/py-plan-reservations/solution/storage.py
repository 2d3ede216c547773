import json

from desk import Desk


def save(desk):
    return json.dumps({"loans": desk.loans, "queues": desk.queues})


def load(text):
    saved = json.loads(text)
    desk = Desk()
    desk.loans = saved["loans"]
    desk.queues = saved.get("queues", {})
    return desk
