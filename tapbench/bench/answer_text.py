"""Finds a phrase, a number or a date in an answer, however it is worded.

Both sides go through `normalise`, which gives lower case without Markdown or accents, straight quotes, "not" for
"n't", and digits without separators for every number.
"""

import re
import unicodedata
from collections.abc import Callable
from datetime import date

_PUNCTUATION = str.maketrans("‘’ʼ“”‐‑‒–—−", "'''\"\"------", "*`\u200b\ufe0f")
_SMALL_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS_WORDS = "twenty thirty forty fifty sixty seventy eighty ninety"
_MONTHS = "january february march april may june july august september october november december"
_VALUES = {word: n for n, word in enumerate(_SMALL_WORDS.split())} | {
    word: 10 * n for n, word in enumerate(_TENS_WORDS.split(), 2)
}
_UNIT = "|".join(_SMALL_WORDS.split()[1:10])
_BELOW_100 = rf"(?:(?:{_TENS_WORDS.replace(' ', '|')})(?:[- ](?:{_UNIT}))?|{_SMALL_WORDS.replace(' ', '|')})\b"
_BELOW_1000 = rf"(?:(?:a|{_BELOW_100}) hundred\b(?:(?: and)? {_BELOW_100})?|{_BELOW_100})"
_SPELLED = re.compile(rf"\b(?:(?:a|{_BELOW_1000}) thousand\b(?:,?(?: and)? {_BELOW_1000})?|{_BELOW_1000})")
_LIST_NUMBER = re.compile(r"^[ \t#]*\d{1,2}[.)] ", re.MULTILINE)
_GROUPED = re.compile(r"(?<![\d.,])\d{1,3}(?:(?:[,\xa0\u202f\u2009]|\{,\})\d{3})+(?!\d)")
_REWRITES: tuple[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]], ...] = (
    # "1.274" alone may be a fraction, so points separate thousands only before a decimal comma.
    (
        re.compile(r"(?<![\d.,])(\d{1,3}(?:\.\d{3})+),(\d\d)(?![.,]?\d)"),
        lambda number: f"{number[1].replace('.', '')}.{number[2]}",
    ),
    (re.compile(r"\\(?=[^\w\s])|\\(?=_)"), ""),
    (re.compile(r"(?<!\w)_+|(?<!_)_+(?!\w)"), ""),
    (re.compile(r"\b(eur|usd|gbp)(?=\d)"), r"\1 "),
    (re.compile(r"\b(?:can't|cannot)\b"), "can not"),
    (re.compile(r"\bwon't\b"), "will not"),
    (re.compile(r"n't\b"), " not"),
    (re.compile(r"[^\S\n]+"), " "),
)
_MONTH = rf"\b(?:{'|'.join(f'{name}|{name[:3]}' for name in _MONTHS.split())}|sept)\b"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?\b(?!\.\d|%)"
_DAYS = rf"{_DAY}(?:-{_DAY})?"
# "In March 10 were sold" and "10 may be left" hold no date.
_NAMED_DATE = rf"(?<!\bin ){_MONTH} {_DAYS}|\b{_DAYS} (?:(?<=[a-z] )of )?(?!may [a-z]){_MONTH}"
# A part of a date, a clock time or a version is not a number of its own.
_NUMBER = re.compile(
    rf"{_NAMED_DATE}|"
    r"\d{4}-\d\d-\d\d|\d+(?::\d\d)+|\d+(?:\.\d+){2,}|(?<![a-z\d])((?:(?<![\w%)])-)?\d+(?:\.\d+)?)"
)


def without_thinking(answer: str) -> str:
    """Return the part of an answer that is meant for the user, if the server left the reasoning in it."""
    return answer.rpartition("</think>")[2].partition("<think>")[0].strip()


def normalise(text: str) -> str:
    text = _GROUPED.sub(lambda number: re.sub(r"\D", "", number[0]), text.translate(_PUNCTUATION))
    text = "".join(c for c in unicodedata.normalize("NFKD", text) if not "\u0300" <= c <= "\u036f").casefold()
    if len(_LIST_NUMBER.findall(text)) > 1:
        text = _LIST_NUMBER.sub("", text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return _SPELLED.sub(lambda words: str(_spelled_value(words[0])), text).strip()


def _spelled_value(words: str) -> int:
    total = part = 0
    for word in re.findall("[a-z]+", words):
        if word == "thousand":
            total, part = max(part, 1) * 1000, 0
        elif word == "hundred":
            part = max(part, 1) * 100
        else:
            part += _VALUES.get(word, 0)
    return total + part


def has_phrase(text: str, phrase: str) -> bool:
    """Look for the phrase's whole words, in order. A space and a hyphen match each other."""
    wanted = normalise(phrase)
    body = r"[\s-]+".join(re.escape(word) for word in re.split(r"[\s-]+", wanted))
    before = r"(?<!\d)(?<!\d\.)" if wanted[:1].isdigit() else "(?<![a-z])" if re.match("[a-z]", wanted) else ""
    after = r"(?!\.?\d)" if wanted[-1:].isdigit() else "(?![a-z])" if re.match("[a-z]", wanted[-1:]) else ""
    return re.search(before + body + after, normalise(text)) is not None


def has_number(text: str, number: float) -> bool:
    found = [match[1] for match in _NUMBER.finditer(normalise(text)) if match[1]]
    by_value = [written for written in found if "." in written or isinstance(number, float)]
    return str(number) in found or number in map(float, by_value)


def has_date(text: str, day: date) -> bool:
    """Look for a date in any common form. The year may be left out, but must be right where it is given."""
    name = _MONTHS.split()[day.month - 1]
    month = rf"\b(?:{name}|{name[:3]}|{name[:4]})\b\.?"
    d, m = f"0?{day.day}", f"0?{day.month}"
    no_other_year = rf"(?!,? (?!{day.year})(?:19|20)\d\d\b)"
    forms = (
        rf"{day.year}[-/.]{m}[-/.]{d}(?!\d)",
        rf"{month} (?:the )?{d}(?:st|nd|rd|th)?\b{no_other_year}",
        rf"{d}(?:st|nd|rd|th)?[ -](?:of )?{month}{no_other_year}",
        rf"(?<![-/.])(?:{m}[-/.]{d}|{d}[-/.]{m})(?:[-/.](?:{day.year}|{day.year % 100:02}))?(?![-/.]?\d)",
    )
    return re.search(rf"(?<!\d)(?:{'|'.join(forms)})", normalise(text)) is not None
