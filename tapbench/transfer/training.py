"""Training sets in TRL's conversational shapes: language modelling (`sft`) and preference (`dpo`).

Chat templates take a call's arguments as an object, and tools in a column of their own. Whatever those shapes cannot
say truly, such as an image or a call that is not JSON, is left out and counted, never patched up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tapbench.record.conversations import usable
from tapbench.store import bodies, choosing, exchanges, prompts, runs, transfer
from tapbench.store.database import Db
from tapbench.store.exchanges import Exchange
from tapbench.store.runs import Trial
from tapbench.store.selection import Selection
from tapbench.transfer.omissions import DAMAGED, Omissions
from tapbench.wire.calls import arguments_of
from tapbench.wire.dialects import server_keeps_history
from tapbench.wire.model import Message, Tool, ToolCall
from tapbench.wire.plain_tools import plain_message, plain_tool
from tapbench.wire.shapes import Object
from tapbench.wire.write import chat_tool, present, with_ids


class _Unusable(Exception):
    """An exchange or a pair makes no valid example. The message is the reason that the summary shows."""


@dataclass(frozen=True, slots=True)
class _Example:
    prompt: list[Message]
    completion: list[Message]
    tools: tuple[Tool, ...] = ()


def sft(db: Db, selection: Selection, omissions: Omissions) -> Iterator[Object]:
    """Yield one example for each conversation, from its latest usable exchange, which includes the earlier turns."""
    choosing.choose(db, selection)
    for newest_first in transfer.chosen_by_conversation(db):
        reasons = []
        for exchange_id in newest_first:
            try:
                said = _transcript(db, exchanges.get(db, exchange_id))
                yield {"messages": _items(said.prompt + said.completion), "tools": list(map(chat_tool, said.tools))}
                break
            except _Unusable as unusable:
                reasons.append(str(unusable))
            except bodies.DamagedBody as damage:
                omissions.damaged.add(damage.exchange_id)
                reasons.append(DAMAGED)
        else:
            omissions.left_out[reasons[0]] += 1


def dpo(db: Db, selection: Selection, omissions: Omissions) -> Iterator[Object]:
    """Yield one example for each pair of trials that was voted on. The majority of its raters picks the winner."""
    choosing.choose(db, selection)
    for trial_a, trial_b, for_a, for_b, neither in transfer.chosen_votes(db):
        try:
            if for_a == for_b or max(for_a, for_b) <= neither:
                raise _Unusable("no winner")
            winner, loser = (trial_a, trial_b) if for_a > for_b else (trial_b, trial_a)
            yield _pair(db, runs.trial(db, winner), runs.trial(db, loser))
        except _Unusable as unusable:
            omissions.left_out[str(unusable)] += 1
        except bodies.DamagedBody as damage:
            omissions.skip(damage)


def _pair(db: Db, winner: Trial, loser: Trial) -> Object:
    if any(trial.result.status != "done" or trial.result.error for trial in (winner, loser)):
        raise _Unusable("a failed trial")
    chosen, rejected = _trial_transcript(db, winner), _trial_transcript(db, loser)
    if chosen is None or rejected is None:
        chosen, rejected = _answer_alone(winner), _answer_alone(loser)
    if (chosen.prompt, chosen.tools) != (rejected.prompt, rejected.tools):
        raise _Unusable("different prompts")
    asked = len(chosen.prompt)
    better, worse = (_items(said.prompt + said.completion) for said in (chosen, rejected))
    if _without_ids(chosen.completion) == _without_ids(rejected.completion):
        raise _Unusable("equal answers")
    tools = list(map(chat_tool, chosen.tools))
    return {"prompt": better[:asked], "chosen": better[asked:], "rejected": worse[asked:], "tools": tools}


def _without_ids(messages: Sequence[Message]) -> list[object]:
    return [(m.role, m.text, m.reasoning, [(call.name, _arguments(call)) for call in m.calls]) for m in messages]


def _trial_transcript(db: Db, trial: Trial) -> _Example | None:
    """Build a transcript from the requests that tapbench sent, and not from an agent's own. None if there are none."""
    sent = [exchange for exchange in exchanges.of_trial(db, trial.id) if exchange.origin != "proxy"]
    if not sent:
        return None
    last, asked = _transcript(db, sent[-1], any_reply=True), sent[0].messages_count or 0
    return _Example(last.prompt[:asked], last.prompt[asked:] + last.completion, last.tools)


def _answer_alone(trial: Trial) -> _Example:
    if trial.task.prompt is None or trial.result.answer is None or trial.task.source_exchange_id:
        raise _Unusable("no recorded answer")
    return _Example([Message("user", trial.task.prompt)], [Message("assistant", trial.result.answer)])


def _transcript(db: Db, exchange: Exchange, *, any_reply: bool = False) -> _Example:
    received = bodies.load_received(db, exchange.id)
    reply = received.parse(exchange.dialect)
    if reply is None or not exchange.messages_count:
        raise _Unusable("no whole reply")
    if not any_reply and (not usable(received, reply) or reply.stop in ("length", "filter", "error")):
        raise _Unusable("no whole reply")
    tools = tuple(map(plain_tool, prompts.load_tools(db, exchange.tool_list_id)))
    return _Example(list(map(plain_message, _history(db, exchange))), [plain_message(reply.as_message())], tools)


def _history(db: Db, exchange: Exchange) -> list[Message]:
    """Load a request's messages. With `previous_response_id`, add the earlier turns from earlier exchanges."""
    messages = prompts.load_messages(db, exchange.id)
    system = [message for message in messages if message.role == "system"]
    while server_keeps_history(exchange.dialect) and (request := bodies.load_sent(db, exchange.id).parse()):
        if not request.previous_response_id:
            break
        held = transfer.earlier_response(db, exchange.id, request.previous_response_id)
        if held is None:
            raise _Unusable("a history that only the server has")
        exchange = exchanges.get(db, held)
        answer = Message("assistant", exchange.content or "", exchange.reasoning or "", exchange.calls)
        turns = (*prompts.load_messages(db, held), answer, *messages)
        messages = system + [message for message in turns if message.role != "system"]
    return messages


def _items(messages: Sequence[Message]) -> list[Object]:
    names: dict[str | None, str | None] = {}
    items = []
    for message in with_ids(messages):
        if message.attachments:
            raise _Unusable("an attachment")
        names |= {call.id: call.name for call in message.calls}
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _arguments(call)}}
            for call in message.calls
        ]
        item = present(
            role=message.role,
            name=message.name or names.get(message.call_id),
            tool_call_id=message.call_id,
            content=message.text,
            reasoning_content=message.reasoning or None,
            # Templates read one name or the other. That of gpt-oss refuses `thinking` beside both text and calls.
            thinking=None if calls and message.text else message.reasoning or None,
            tool_calls=calls or None,
        )
        items.append(item)
    return items


def _arguments(call: ToolCall) -> Object:
    try:
        arguments = {"input": call.arguments} if call.freeform else arguments_of(call)
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict) or not call.name:
        raise _Unusable("a broken call")
    return arguments
