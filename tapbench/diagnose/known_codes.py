"""Refuse a finding code that a user mistyped, which would otherwise silently mute or select nothing."""

from collections.abc import Iterable

from tapbench.config import Config
from tapbench.errors import UsageError
from tapbench.validation import suggestion


def check_codes(codes: Iterable[str], where: str) -> None:
    for code in codes:
        from tapbench.diagnose.judge import RULES  # slow to import, and most commands name no code

        if code not in RULES:
            raise UsageError(f"{where} names {code!r}, which is no finding code.{suggestion(code, RULES)}")


def muted(config: Config) -> tuple[str, ...]:
    check_codes(config.mute, f"{config.path}: mute")
    return config.mute
