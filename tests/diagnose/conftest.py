import pytest

from tests.support.dialects import DIALECTS
from tests.support.judging import Conversation


def _conversations(dialects, streams=(False, True)):
    """A fixture that runs its test in each of these dialects, streamed and not."""
    forms = [(dialect, stream) for dialect in dialects for stream in streams]

    @pytest.fixture(params=forms, ids=[f"{dialect}{'-stream' * stream}" for dialect, stream in forms])
    def conversation(request):
        return Conversation(*request.param)

    return conversation


talk = _conversations(DIALECTS)
streamed = _conversations(DIALECTS, (True,))
with_choice = _conversations(("chat", "responses", "messages"))
with_call_reason = _conversations(("chat", "messages"))


@pytest.fixture(
    params=[("chat", False), ("chat", True), ("responses", False), ("responses", True), ("messages", True)], ids=str
)
def with_text_arguments(request):
    """The forms that carry arguments as text, which can be broken."""
    return Conversation(*request.param)


@pytest.fixture
def chat():
    return Conversation()
