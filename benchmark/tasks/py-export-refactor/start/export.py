import json


def export(rows, kind, since=None):
    if kind == "csv":
        kept = [row for row in rows if not row.get("void")]
        if since:
            kept = [row for row in kept if row["day"] >= since]
        kept.sort(key=lambda row: (row["day"], -row["cents"]))
        return "day,cents\r\n" + "".join(f"{row['day']},{row['cents']}\r\n" for row in kept)
    if kind == "json":
        kept = [row for row in rows if not row.get("void") and (not since or row["day"] >= since)]
        kept = sorted(sorted(kept, key=lambda row: -row["cents"]), key=lambda row: row["day"])
        return json.dumps([[row["day"], row["cents"]] for row in kept])
    if kind == "text":
        kept = []
        for row in sorted(rows, key=lambda row: (row["day"], -row["cents"])):
            if row.get("void") or (since and row["day"] < since):
                continue
            kept.append(row)
        return "\n".join(f"{row['day']} {row['cents'] / 100:>8.2f}" for row in kept) or "(nothing)"
    raise ValueError(f"unknown format {kind!r}; use csv, json, text")
