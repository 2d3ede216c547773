import json

import cli
import export


def refusal():
    try:
        export.export([], "xml")
    except ValueError as error:
        return str(error)


rows = [{"day": "03", "cents": 5}, {"day": "01", "cents": 7}, {"day": "03", "cents": 900}, {"day": "02", "cents": 1, "void": True}]
assert export.export(rows, "csv") == "day,cents\r\n01,7\r\n03,900\r\n03,5\r\n"
assert export.export(rows, "json", "03") == '[["03", 900], ["03", 5]]'
assert export.export(rows, "text", "02") == "03     9.00\n03     0.05"
assert export.export(rows, "text", "04") == "(nothing)"
assert export.select(rows, None) == [rows[1], rows[2], rows[0]]
assert refusal() == "unknown format 'xml'; use csv, json, text"
assert cli.main("xml", "[]") == "usage: export csv|json|text"

assert export.FORMATS["json"](rows) == '[["03", 5], ["01", 7], ["03", 900], ["02", 1]]'
export.FORMATS["total"] = lambda rows: str(sum(row["cents"] for row in rows))
assert cli.main("total", json.dumps(rows)) == "912"
assert cli.main("xml", "[]").endswith("|total") and refusal().endswith(", total")
export.select = lambda rows, since: rows[:1]
assert export.export(rows, "json") == '[["03", 5]]'
