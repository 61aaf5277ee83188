"""A local server that keeps to the documented Telegram Bot API, for the four methods that the bot calls."""

import itertools
import threading
import time
from collections import defaultdict

from tests.support.upstream import Upstream, json_reply

TOKEN = "123456:sEcReT-part_of_token"


def refusal(status, description, **more):
    return json_reply({"ok": False, "error_code": status, "description": description, **more}, status)


class Telegram(Upstream):
    """`troubles` maps a method to the replies that its next calls get, and `times` to when it was called.

    `deaf` loses every confirmation.
    """

    def __init__(self):
        super().__init__(self._call)
        self.pending, self.sent, self.toasts, self.troubles = [], [], [], {}
        self.deaf = False
        self.times = defaultdict(list)
        self.ids = itertools.count(5000)
        self._news = threading.Condition()

    def write(self, chat, text):
        self._add(message={"message_id": 1, "date": 1, "chat": {"id": chat}, "from": {"id": chat}, "text": text})

    def press(self, chat, data):
        message = {"message_id": 1, "date": 1, "chat": {"id": chat}}
        self._add(callback_query={"id": "q", "from": {"id": chat}, "message": message, "data": data})

    def texts(self):
        return [message["text"] for message in self.sent]

    def keyboards(self):
        """For each message with buttons, their data by their labels."""
        grids = [message["reply_markup"]["inline_keyboard"] for message in self.sent if "reply_markup" in message]
        return [{button["text"]: button["callback_data"] for row in grid for button in row} for grid in grids]

    def _add(self, **update):
        with self._news:
            self.pending.append({"update_id": next(self.ids), **update})
            self._news.notify_all()

    def _call(self, seen):
        _, bot, method = seen.path.split("/")
        if bot != f"bot{TOKEN}":
            return refusal(401, "Unauthorized")
        self.times[method].append(time.monotonic())
        if self.troubles.get(method):
            return self.troubles[method].pop(0)
        try:
            return json_reply({"ok": True, "result": getattr(self, f"_{method}")(**seen.json)})
        except ValueError as error:
            return refusal(400, f"Bad Request: {error}")

    def _getMe(self):
        return {"id": 123456, "is_bot": True, "first_name": "Test", "username": "test_bot"}

    def _getUpdates(self, timeout, allowed_updates, offset=0):
        with self._news:
            fresh = lambda: [update for update in self.pending if update["update_id"] >= offset]  # noqa: E731
            if not self.deaf:
                self.pending = fresh()
            return self._news.wait_for(fresh, timeout if self.deaf else 0.2)[:100]

    def _sendMessage(self, **message):
        if not message["text"].strip() or len(message["text"].encode("utf-16-le")) > 2 * 4096:
            raise ValueError("the text is empty or too long")
        grid = message.get("reply_markup", {}).get("inline_keyboard", [])
        if any(not 1 <= len(button["callback_data"].encode()) <= 64 for row in grid for button in row):
            raise ValueError("BUTTON_DATA_INVALID")
        self.sent.append(message)
        return {"message_id": len(self.sent), "date": 1, "chat": {"id": message["chat_id"]}}

    def _answerCallbackQuery(self, callback_query_id, text=""):
        if len(text) > 200:
            raise ValueError("MESSAGE_TOO_LONG")
        self.toasts.append(text)
        return True
