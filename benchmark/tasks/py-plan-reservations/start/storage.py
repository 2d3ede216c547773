import json

from desk import Desk


def save(desk):
    return json.dumps({"loans": desk.loans})


def load(text):
    saved = json.loads(text)
    desk = Desk()
    desk.loans = saved["loans"]
    return desk
