import json

from export import FORMATS, export


def main(kind, text):
    if kind not in FORMATS:
        return "usage: export " + "|".join(FORMATS)
    return export(json.loads(text), kind)
