"""Completion of `--to=q` for zsh and fish. click offers the bare value, which would replace the whole word."""

from click.shell_completion import CompletionItem, FishComplete, ShellComplete, ZshComplete, add_completion_class


class _KeepFlag(ShellComplete):
    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        items = super().get_completions(args, incomplete)
        if not (incomplete.startswith("--") and "=" in incomplete):
            return items
        flag = incomplete.partition("=")[0]
        return [CompletionItem(f"{flag}={item.value}") for item in items if item.type == "plain"]


@add_completion_class
class _Zsh(_KeepFlag, ZshComplete):
    pass


@add_completion_class
class _Fish(_KeepFlag, FishComplete):
    pass
