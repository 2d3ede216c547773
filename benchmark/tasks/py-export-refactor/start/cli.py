import json

from export import export


def main(kind, text):
    if kind not in ("csv", "json", "text"):
        return "usage: export csv|json|text"
    return export(json.loads(text), kind)
