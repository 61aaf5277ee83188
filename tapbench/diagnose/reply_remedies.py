"""The remedies for a reply that came, but is not what was asked for."""

from tapbench.diagnose.remedies import Remedy


class EnforceFormat(Remedy, frozen=True):
    """The format was asked for in the API's own way, and the server did not hold the model to it."""

    field: str

    def general_words(self) -> str:
        route = (
            "" if self.field == "response_format" else " or send it as response_format to the chat completions route,"
        )
        return (
            f"Update the server,{route} or use one that enforces {self.field}. "
            "Describe the JSON in the prompt too, and have the framework check the answer and retry."
        )


class SaferBackend(Remedy, frozen=True):
    def general_words(self) -> str:
        return (
            "Update the server and its GPU driver. Try without flash attention, without a quantised KV cache, and on "
            "another backend; if it stays, download the model again."
        )


class NativeToolCalls(Remedy, frozen=True):
    def general_words(self) -> str:
        return (
            "Turn on native tool calling for this model in the framework, so that it sends the tools field and the "
            "server parses the calls. Or use a model that follows the framework's own format."
        )
