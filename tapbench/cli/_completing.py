"""click completes `--to=q` to the bare value, and zsh would put that in place of the whole word."""

from click.shell_completion import CompletionItem, FishComplete, ShellComplete, ZshComplete, add_completion_class


class _KeepingTheFlag(ShellComplete):
    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        items = super().get_completions(args, incomplete)
        if not (incomplete.startswith("--") and "=" in incomplete):
            return items
        flag = incomplete.partition("=")[0]
        return [CompletionItem(f"{flag}={item.value}") for item in items if item.type == "plain"]


class _Zsh(_KeepingTheFlag, ZshComplete):
    pass


class _Fish(_KeepingTheFlag, FishComplete):
    pass


def register() -> None:
    add_completion_class(_Zsh)
    add_completion_class(_Fish)
