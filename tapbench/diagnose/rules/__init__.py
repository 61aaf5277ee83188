"""The rules. Every module in this folder is imported, in the order of its name, which is the order they run in."""

import importlib
import pkgutil

for _name in sorted(module.name for module in pkgutil.iter_modules(__path__)):
    importlib.import_module(f"{__name__}.{_name}")
