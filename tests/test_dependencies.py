import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = [line for extra, lines in PROJECT["optional-dependencies"].items() if extra != "dev" for line in lines]
DECLARED = {canonicalize_name(each.name): each for each in map(Requirement, PROJECT["dependencies"] + EXTRAS)}
# Several distributions share each of these top-level names, or it is not installed on every platform and version.
PROVIDERS = {
    "backports.zstd": "backports-zstd",
    "opentelemetry.exporter": "opentelemetry-exporter-otlp-proto-http",
    "opentelemetry.sdk": "opentelemetry-sdk",
    "opentelemetry": "opentelemetry-api",
    "uvloop": "uvloop",
}
NOT_THIRD_PARTY = {*sys.stdlib_module_names, "compression", "tapbench", "replay"}  # compression is new in Python 3.14


def imported_modules():
    for path in [*(ROOT / "tapbench").rglob("*.py"), *(ROOT / "replay").rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_package_that_the_source_imports_is_declared():
    installed, imported = packages_distributions(), set()
    for module in imported_modules():
        if (top := module.partition(".")[0]) not in NOT_THIRD_PARTY:
            known = next((name for prefix, name in PROVIDERS.items() if module.startswith(prefix)), None)
            imported.add(known or canonicalize_name(installed.get(top, [top])[0]))
    assert {"click", "markupsafe", "opentelemetry-api"} <= imported
    assert imported - set(DECLARED) == set(), "declare these in pyproject.toml"


def test_uvicorn_is_capped_since_private_parts_of_it_are_used():
    assert "<" in {each.operator for each in DECLARED["uvicorn"].specifier}


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("psutil", "5.9.8"),  # it has no Process.net_connections
        ("msgspec", "0.20.0"),  # its ValidationError is no ValueError
    ],
)
def test_a_version_that_lacks_what_the_source_uses_is_ruled_out(name, version):
    assert not DECLARED[name].specifier.contains(version)
