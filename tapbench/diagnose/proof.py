"""Says which parts of a request never reached the model, from what the server rendered or counted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tapbench.diagnose.locating import letters_of, locate
from tapbench.diagnose.prompt_parts import PromptPart, parts_of
from tapbench.wire.model import Request

_IMAGE_SAMPLE = slice(64, 160)
"""Past the header that all files of a format share."""


@dataclass(frozen=True, slots=True)
class Rendering:
    """A request as its server turned it into a prompt: the text if the server gives it, and else only counts."""

    text: str | None = None
    tokens: int | None = None
    """The prompt's tokens, if the server can count them. An image's are not among them where `images` is set."""
    exact: bool = True
    """The server read the request itself, and not tapbench's conversion of it."""
    uncut: str | None = None
    """The prompt before the server shortened it, if it may have."""
    uncut_tokens: int | None = None
    images: int | None = None
    """How many images the prompt has a place for, if the server shows that."""
    padded_tokens: Mapping[str, int] = field(default_factory=dict)
    """For a `PromptPart.sort`, the count when every part of that sort is made longer."""


@dataclass(frozen=True, slots=True)
class Proof:
    """What became of a request's parts, by `PromptPart.key`. It holds none of their text."""

    dropped: tuple[str, ...] = ()
    """Left out by the server or its template, however large the context."""
    cut: tuple[str, ...] = ()
    """Left out to make the prompt fit."""
    images_as_text: tuple[str, ...] = ()
    needed_tokens: int | None = None
    """The server's count of the uncut prompt, if that is more than it read."""
    least_tokens: int | None = None
    """A floor under the rendered prompt's tokens, if the server renders but cannot count."""
    by_counts: bool = False
    """No text was seen, so only a whole sort of parts can be known to be missing."""
    saw_images: bool = False
    """The server showed which images it took."""
    confirmed: bool = True
    """False if tapbench converted the request to render it, and no count could check the conversion."""
    carried: bool = False
    """It was an earlier request of the same shape that was rendered."""

    @property
    def how_shown(self) -> str:
        """A sentence for a finding, which says what showed that the parts are missing."""
        if self.by_counts:
            return "The server counts the same tokens when those parts are made longer."
        which = "an earlier request of the same shape" if self.carried else "this request"
        return f"The server's rendering of {which} shows it (`tapbench show ID --prompt`)."


def parts_with_keys(request: Request, keys: Sequence[str]) -> list[PromptPart]:
    """Return the parts of a request that one of a proof's lists names."""
    wanted = set(keys)
    return [part for part in parts_of(request) if part.key in wanted] if wanted else []


def prove(parts: Sequence[PromptPart], rendering: Rendering) -> Proof:
    """Say which parts are missing from a rendered prompt or, without its text, by its counts."""
    if rendering.text is None:
        unread = {sort for sort, tokens in rendering.padded_tokens.items() if tokens == rendering.tokens}
        return Proof(tuple(part.key for part in parts if part.sort in unread), by_counts=True)
    missing = _missing_from(rendering.text, parts)
    was_cut = rendering.uncut not in (None, rendering.text)
    dropped = _missing_from(rendering.uncut or "", parts) if was_cut else missing
    cut = _cut_parts(parts, missing - dropped, dropped)
    images = [part for part in parts if part.kind == "image"]
    letters = letters_of(rendering.text) if images else ""
    as_text = {
        part.key for part in images if len(sample := letters_of(part.text[_IMAGE_SAMPLE])) > 40 and sample in letters
    }
    if rendering.images is not None:
        # Which image has no place cannot be seen. Those in tool results are the ones that servers pass over.
        owed = [part for part in images if part.key not in cut | as_text]
        owed.sort(key=lambda part: not part.form)
        dropped |= {part.key for part in owed[: max(0, len(owed) - rendering.images)]}

    def in_order(keys: set[str]) -> tuple[str, ...]:
        return tuple(part.key for part in parts if part.key in keys)

    return Proof(
        in_order(dropped),
        in_order(cut),
        in_order(as_text),
        needed_tokens=rendering.uncut_tokens,
        saw_images=rendering.images is not None,
    )


def _missing_from(prompt: str, parts: Sequence[PromptPart]) -> set[str]:
    return {key for key, line in locate(parts, prompt).items() if line is None}


def _cut_parts(parts: Sequence[PromptPart], missing: set[str], dropped: set[str]) -> set[str]:
    """Fill the gaps in a cut. It takes one stretch of the history, in which a short text may seem to be present."""
    history = [part for part in parts if part.kind not in ("tool", "system")]
    positions = [part.position for part in history if part.key in missing]
    if not positions:
        return missing
    between = {part.key for part in history if positions[0] <= part.position < positions[-1]}
    return missing | (between - dropped)
