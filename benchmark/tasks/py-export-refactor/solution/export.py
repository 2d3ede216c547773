import json


def select(rows, since):
    kept = (row for row in rows if not row.get("void") and (not since or row["day"] >= since))
    return sorted(kept, key=lambda row: (row["day"], -row["cents"]))


FORMATS = {
    "csv": lambda rows: "day,cents\r\n" + "".join(f"{row['day']},{row['cents']}\r\n" for row in rows),
    "json": lambda rows: json.dumps([[row["day"], row["cents"]] for row in rows]),
    "text": lambda rows: "\n".join(f"{row['day']} {row['cents'] / 100:>8.2f}" for row in rows) or "(nothing)",
}


def export(rows, kind, since=None):
    if kind not in FORMATS:
        raise ValueError(f"unknown format {kind!r}; use {', '.join(FORMATS)}")
    return FORMATS[kind](select(rows, since))
