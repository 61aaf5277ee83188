"""Opens scenario files. Every mistake is a `UsageError` with the file, the line and the cause."""

from pathlib import Path

from tapbench.bench.loading.battery import parse_battery
from tapbench.bench.scenario import Battery
from tapbench.errors import UsageError
from tapbench.files import bundled, read_text
from tapbench.validation import suggestion

__all__ = ["bundled_names", "load_battery", "parse_battery"]


def bundled_names() -> list[str]:
    return sorted(path.stem for path in bundled("scenarios").glob("*.yaml"))


def load_battery(name_or_path: str) -> Battery:
    """Open a shipped battery by its name, or a file by its path. `./smoke` is a file."""
    path = Path(name_or_path)
    if name_or_path in bundled_names():
        path = bundled("scenarios") / f"{name_or_path}.yaml"
    elif path.name == name_or_path and not path.suffix and name_or_path not in map(str, Path().iterdir()):
        raise UsageError(f"there is no battery or file named {name_or_path!r}.{suggestion(path.name, bundled_names())}")
    return parse_battery(read_text(path), str(path))
