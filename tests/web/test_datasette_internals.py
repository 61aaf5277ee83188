"""The undocumented parts of Datasette that tapbench relies on. A failure here means that Datasette has changed."""

import ast
import inspect
import pkgutil
from pathlib import Path

import datasette
import pytest

import tapbench

ADVICE = "Datasette has changed. Adapt tapbench/web/datasette_internals.py, or cap Datasette's version."
DOCUMENTED = {"Datasette", "Request", "Response", "hookimpl", "pm", "tilde_encode"}


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("database:Database.connect", ["self", "write"]),
        (
            "database:Database.execute",
            ["self", "sql", "params", "truncate", "custom_time_limit", "page_size", "log_sql_errors"],
        ),
        ("database:Database.table_counts", ["self", "limit"]),
        ("database:Database.view_names", ["self"]),
        ("database:Database.get_view_definition", ["self", "view"]),
        ("facets:ColumnFacet.suggest", ["self"]),
        ("facets:ColumnFacet.facet_results", ["self"]),
        ("database:Results", ["rows", "truncated", "description"]),
        ("utils:sqlite_timelimit", ["conn", "ms"]),
        ("utils:escape_sqlite", ["s"]),
    ],
)
def test_each_function_that_is_overridden_or_called_keeps_its_parameters(name, parameters):
    assert list(inspect.signature(pkgutil.resolve_name(f"datasette.{name}")).parameters) == parameters, ADVICE


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("app.py", "self.jinja_env = "),
        ("app.py", 'name="_memory"'),
        ("app.py", "def metadata(self, key=None"),
        ("facets.py", "self.row_count = row_count"),
        ("facets.py", "self.metadata = metadata"),
        ("facets.py", "sql=self.sql"),
        ("handle_exception.py", "if rich is not None:"),
        ("views/table.py", 'count_sql = f"select count(*) {from_sql}"'),
        ("views/base.py", "await writer.writerow(row)"),
        ("views/base.py", "await r.write(str(e))"),
        ("views/base.py", '"url_csv": url_csv'),
        ("views/table.py", 'extra_args["page_size"] = page_size'),
        ("views/table.py", "{order_by} limit {page_size}{offset}"),
        ("views/table.py", 'order_by = f"{order_by}, {order_by_pks}"'),
        ("views/row.py", '"(select count(*) from {table}'),
        ("views/table.py", "self.cells = cells"),
        ("views/table.py", '"raw": value'),
        ("templates/_table.html", "{% for row in display_rows %}"),
        ("templates/_codemirror_foot.html", "<script>"),
        ("templates/table.html", "<script>DATASETTE_ALLOW_FACET = {{ datasette_allow_facet }};</script>"),
    ],
)
def test_each_detail_that_is_relied_on_is_still_in_datasettes_source(file, text):
    found = text in (Path(datasette.__file__).parent / file).read_text(encoding="utf-8")
    assert found, f"{file} no longer has {text!r}. {ADVICE}"


def test_only_one_module_imports_an_undocumented_name():
    importers = {
        path.name
        for path in Path(tapbench.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom)
        and (node.module or "").partition(".")[0] == "datasette"
        and {alias.name for alias in node.names} - DOCUMENTED
    }
    assert importers == {"datasette_internals.py"}
