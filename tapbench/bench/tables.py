"""Works out the results of tools that read or change a table of rows.

In such a result `$name` stands for an argument. A condition or a field whose argument was not given is left out.
`result` also has `$rows`, `$row`, `$count` and `$total_FIELD`, for the rows that the action touched.
"""

import re
from collections.abc import Mapping

from tapbench.bench.matching import fields_match, to_text
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Json

ACTIONS = ("select", "insert", "update", "delete")
PLACEHOLDER = re.compile(r"\$([A-Za-z_]\w*)")
Row = dict[str, Json]


def apply(rule: Mapping[str, Json], arguments: Mapping[str, Json], tables: Mapping[str, list[Row]]) -> Json:
    action = next(action for action in ACTIONS if action in rule)
    table = tables[rule[action]]
    if action == "insert":
        rows = _insert(table, _fill(rule["rows"], arguments))
    else:
        where = _conditions(rule.get("where", {}), arguments)
        rows = [row for row in table if fields_match(where, row)]
    if action == "update":
        for row in rows:
            row.update(_fill(rule["set"], arguments))
    elif action == "delete":
        table[:] = [row for row in table if row not in rows]
    if not rows and "empty" in rule:
        return _fill(rule["empty"], arguments)
    return _fill(rule.get("result", "$rows"), {**arguments, **_result_variables(rule, arguments, rows, table)})


def _insert(table: list[Row], rows: list[Row]) -> list[Row]:
    """Add rows, and return those added. A row whose id is taken is skipped, and one without an id gets the next."""
    added = []
    for row in rows:
        taken = [each.get("id") for each in table]
        row = {"id": max((n for n in taken if isinstance(n, int)), default=0) + 1, **row}
        if row["id"] not in taken:
            table.append(row)
            added.append(row)
    return added


def _result_variables(
    rule: Mapping[str, Json], arguments: Mapping[str, Json], rows: list[Row], table: list[Row]
) -> Row:
    fields = {field for row in (*table, *rows) for field in row}
    totals = {f"total_{field}": round(sum(_as_number(row.get(field)) for row in rows), 6) for field in fields}
    if order := rule.get("order"):
        field = order.removeprefix("-")
        rows = sorted(rows, key=lambda row: (_as_number(row.get(field)), str(row.get(field))), reverse=order != field)
    limit = _fill(rule.get("limit"), arguments)
    shown = rows[: int(limit)] if 0 < _as_number(limit) < len(rows) else rows
    return {**totals, "rows": shown, "row": shown[0] if shown else None, "count": len(rows)}


def _as_number(value: Json) -> float:
    return value if type(value) in (int, float) and abs(value) < 1e300 else 0


def _is_missing(template: Json, values: Mapping[str, Json]) -> bool:
    name = PLACEHOLDER.fullmatch(template) if isinstance(template, str) else None
    return name is not None and name[1] not in values


def _conditions(where: Mapping[str, Json], arguments: Mapping[str, Json]) -> Row:
    """Fill in `where`. A list or an object from a model is made text first, so it cannot be read as a matcher."""
    plain = {name: dumps(value) if isinstance(value, list | dict) else value for name, value in arguments.items()}
    conditions: Row = _fill(where, {name: value for name, value in plain.items() if value not in ("", None)})
    return conditions


def _fill(template: Json, values: Mapping[str, Json]) -> Json:
    if isinstance(template, dict):
        return {key: _fill(value, values) for key, value in template.items() if not _is_missing(value, values)}
    if isinstance(template, list):
        return [_fill(value, values) for value in template]
    if not isinstance(template, str):
        return template
    if name := PLACEHOLDER.fullmatch(template):
        return values.get(name[1])
    return PLACEHOLDER.sub(lambda name: to_text(values.get(name[1], "")), template)
