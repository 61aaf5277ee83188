"""The bot's two loops: one takes in prompts and votes, and the other answers the prompts, one at a time.

An update is stored before it is confirmed to Telegram, and a repeat of it is ignored. So whenever the bot stops, each
prompt is either still with Telegram or in the database, once.
"""

import asyncio
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from tapbench.ask import report
from tapbench.ask.engine import ASK, new_run
from tapbench.bot import texts
from tapbench.bot.telegram_client import POLL_S, TelegramClient, TelegramRefusal
from tapbench.config import Config
from tapbench.errors import TapbenchError
from tapbench.output.commands import pasteable
from tapbench.output.text import counted, one_line
from tapbench.output.warning import warn
from tapbench.ratings import pairs, vote
from tapbench.runs import lifecycle
from tapbench.runs.runner import RunOptions
from tapbench.store import ratings, runs, telegram
from tapbench.store.database import Db, writing
from tapbench.store.runs import Contender
from tapbench.wire.model import Json

_MAX_MESSAGES = 10


@dataclass(frozen=True, slots=True)
class BotSettings:
    database: Path
    allowed_chats: Collection[int]
    contenders: Sequence[Contender]
    timeout_s: float
    config: Config


class Bot:
    def __init__(self, api: TelegramClient, db: Db, settings: BotSettings) -> None:
        self._api = api
        self._db = db
        self._settings = settings
        self._prompt_arrived = asyncio.Event()
        self._from_before_restart = self._unanswered()
        self._ignored_chats: set[int] = set()

    async def listen(self) -> None:
        confirmed: dict[str, int] = {}
        while True:
            kinds = ["message", "callback_query"]
            updates = await self._api.call("getUpdates", timeout=POLL_S, allowed_updates=kinds, **confirmed)
            for update in updates:
                await self._handle(update)
            # After a silent week, update ids start again at random, and an old offset could hide them.
            confirmed = {"offset": updates[-1]["update_id"] + 1} if updates else {}

    async def answer(self) -> None:
        for chat, run_id in self._from_before_restart:
            prompt = one_line(runs.tasks_of(self._db, run_id, "1")[0].prompt or "")
            again = "A contender that was cut off gets it again."
            await self._send(chat, f"I was restarted before I had answered “{prompt}”, and am continuing. {again}")
        while True:
            self._prompt_arrived.clear()
            for chat, run_id in self._unanswered():
                try:
                    await self._run(run_id)
                    await self._deliver(chat, run_id)
                except TapbenchError as error:
                    await self._send(chat, f"I could not finish run {run_id}: {error}")
                telegram.mark_answered(self._db, run_id)
            await self._prompt_arrived.wait()

    def _unanswered(self) -> list[tuple[int, int]]:
        return [
            (chat, run_id) for chat, run_id in telegram.waiting_chats(self._db) if chat in self._settings.allowed_chats
        ]

    async def _handle(self, update: Json) -> None:
        match update:
            case {"message": {"chat": {"id": int(chat)}} as message} if self._is_allowed(chat):
                await self._on_prompt(chat, update["update_id"], message.get("text"))
            case {"callback_query": {"message": {"chat": {"id": int(chat)}}} as query} if self._is_allowed(chat):
                await self._on_vote(chat, update["update_id"], query)

    def _is_allowed(self, chat: int) -> bool:
        allowed = chat in self._settings.allowed_chats
        if not allowed and chat not in self._ignored_chats:
            self._ignored_chats.add(chat)
            warn(f"ignoring chat {chat}, which is not in allowed_chats.")
        return allowed

    async def _on_prompt(self, chat: int, update_id: int, text: str | None) -> None:
        tags, prompt = texts.tags_and_prompt(self._api.hide_token(text or ""))
        ahead = len(self._unanswered())
        with writing(self._db):
            if not telegram.record_update(self._db, chat, update_id):
                return
            if prompt:
                run_id = lifecycle.enqueue(self._db, ASK, new_run([prompt], tags, self._settings.contenders))
                telegram.mark_waiting(self._db, chat, update_id, run_id)
        if prompt:
            after = f", after {counted(ahead, 'earlier prompt')}" if ahead else ""
            await self._send(chat, f"Asking {counted(len(self._settings.contenders), 'contender')}{after}.")
            self._prompt_arrived.set()
        elif text is not None or chat > 0:  # a group's id is negative, and its photos and notices are not for the bot
            await self._send(chat, texts.HELP)

    async def _on_vote(self, chat: int, update_id: int, query: Json) -> None:
        """Save a vote, and answer its button, on which the app shows a spinner until then."""
        choice, _, key = str(query.get("data")).partition(":")
        try:
            with writing(self._db):
                is_new = telegram.record_update(self._db, chat, update_id)
                notice, names = self._save_vote(chat, choice, key) if is_new else ("", "")
        except TapbenchError:
            notice, names = "That button is no longer valid.", ""
        await self._call_or_warn("answerCallbackQuery", callback_query_id=query["id"], text=notice)
        await self._send(chat, names)

    def _save_vote(self, chat: int, choice: str, key: str) -> tuple[str, str]:
        a, b = pairs.sides(self._db, key)
        earlier = ratings.choice_made(self._db, a.id, b.id, _rater(chat))
        if earlier == choice:  # a double tap leaves the vote blind
            return "That is your vote already.", ""
        blind = vote(self._db, key, choice, _rater(chat))
        names = texts.revealed_names(report.build(self._db, a.run_id, _rater(chat)).prompts[0])
        if not blind and not earlier:
            return "Saved. You could tell which answer is new, so this vote is not blind.", names
        if not blind:
            return "Changed. You had seen the names, so this vote is not blind.", ""
        return "Saved." if names else "Saved. The names follow the last vote on this prompt.", names

    async def _run(self, run_id: int) -> None:
        """Execute the run on a thread, since the runner has its own event loop. Cancelling this stops the run."""
        options = RunOptions(timeout_s=self._settings.timeout_s, config=self._settings.config)
        try:
            await asyncio.to_thread(lifecycle.resume, self._settings.database, ASK, run_id, options)
        finally:
            options.stop.set()

    async def _deliver(self, chat: int, run_id: int) -> None:
        found = report.build(self._db, run_id, _rater(chat))
        [prompt], [round] = found.prompts, ratings.rounds_of(self._db, run_id)
        for side in prompt.answers:
            await self._send(chat, f"{side.side}:\n{report.answer_or_error(side)}")
        await self._send(chat, "\n".join([texts.revealed_names(prompt), *found.notes]))
        answered = [alias for alias, trial in pairs.lineup(self._db, round).items() if trial.result.status == "done"]
        letters = {alias: side.side for alias, side in zip(answered, prompt.answers, strict=False)}
        for key in list(pairs.unrated(self._db, round, _rater(chat))):
            a, b = (letters[alias] for alias in pairs.aliases(key))
            question = f"{a} or {b}, for “{one_line(prompt.prompt)}”?"
            await self._send(chat, question, reply_markup=texts.buttons(key, a, b))
        if len(answered) == 1:
            command = pasteable("report", "--run", run_id, "--reveal")
            await self._send(chat, f"There is nothing to vote on. For the names: {command}")

    async def _send(self, chat: int, text: str, **more: Json) -> None:
        """Send text in as many messages as it needs. Previews are off, or Telegram would fetch any URL in it."""
        pieces = list(itertools.islice(texts.pieces(text), _MAX_MESSAGES + 1))
        if len(pieces) > _MAX_MESSAGES:
            pieces[-1] = f"The rest is too long for a chat. `{pasteable('rate')}` shows all of it."
        more["link_preview_options"] = {"is_disabled": True}
        for piece in pieces:
            await self._call_or_warn("sendMessage", chat_id=chat, text=piece, **more)

    async def _call_or_warn(self, method: str, **parameters: Json) -> None:
        """Call the API, and only warn of a refusal: a chat that blocked the bot, or an old button, must not stop it."""
        try:
            await self._api.call(method, **parameters)
        except TelegramRefusal as refusal:
            warn(f"{method} failed. {refusal}")


def _rater(chat: int) -> str:
    """Name the chat as the rater, since its members all see the revealed names. A private chat's id is its user's."""
    return f"telegram:{chat}"
