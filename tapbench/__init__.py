"""A recording proxy for agents on local models. Only `check` and `Finding` are public; see docs/compatibility.md."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tapbench.checking import Finding, check
else:

    def __getattr__(name: str) -> object:
        """Load the rules at first use, so that commands and the pytest plugin do not wait for them."""
        if name not in __all__:
            raise AttributeError(f"module 'tapbench' has no attribute {name!r}")
        from tapbench import checking

        return getattr(checking, name)


__all__ = ["Finding", "check"]
