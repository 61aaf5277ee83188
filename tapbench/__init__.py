"""A recording proxy for agents on local models. Its Python modules are internal; see docs/compatibility.md."""
