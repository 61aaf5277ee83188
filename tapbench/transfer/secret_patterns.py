"""What each kind of secret or personal detail looks like in plain text.

Every repeat is bounded, or stops where the next match could begin, so a search takes linear time.
"""

import re
from collections.abc import Iterator

from tapbench.transfer import key_bodies

_KEY, _PRIVATE_KEY, _PASSWORD, _COOKIE = "key", "private key", "password", "cookie"
_DEVICE_ID, _EMAIL, _HOME = "device id", "e-mail address", "home folder"

# Prose may quote JSON, in which a word can follow the escape for a line break.
_START = r"(?:(?<![A-Za-z0-9\\])|(?<=\\[nrt])|(?<=\\)(?![nrtu])|(?<=%[0-3][0-9A-F]))"
_EQUALS = r"""\\*+["']?\]?[ \t]{0,24}+(?::=|=>|[:=])[ \t]{0,24}+"""
_ASSIGNED = _EQUALS + r"""\\*+["']?"""

_KEY_NAME = r"(?:(?:api|access|secret|private|auth|account)[_ -]?key|secret|token)"
_KEY_VALUE = r"(?=[\w./+~-]{0,200}\d|[A-Za-z/+-]{24})[\w./+~-]{8,}=*"

_IN_KEY = r"(?s:(?!-----).)"  # a line may have a number, a file's name or quotes around it
_KEY_LINES = rf"(?:{_IN_KEY}{{0,200}}?[A-Za-z0-9+/]{{40,}}+=*)++(?:{_IN_KEY}{{0,300}}+(?=-----+END))?"

# "pass" alone is too common a word: first_pass, bypass, PASS: test_x.
_PASSWORD_NAME = (
    r"(?:(?i:(?:passw(?:or)?d|passphrase)(?:_(?:prod|dev|test|staging|old|new)|_?\d)?)"
    r"|(?<=[A-Z0-9]_)(?:PASS|PWD|PW)|(?<!\w)PASS(?==| = )|(?<=;)(?i:pwd)"
    r"|(?i:(?:db|pg|sql|database|redis|mongo|smtp|imap|mail|ftp|ssh|ldap|admin|root|user|auth|rabbit(?:mq)?|proxy|vpn)"
    r"[_.-]?(?:pass|pwd|pw)))"
)
_PASSWORD_FLAG = (
    r"(?:--(?!no-|ask-)(?:(?:[a-z]{1,20}-){0,2}(?:passw(?:or)?d|passphrase)|(?:db-)?pass)|(?<![\w-])-[Pp]assword)"
)
_NO_VARIABLE = r"""(?!\$[{(]|\$[A-Z][A-Z_]{0,60}+(?![^\s"'\\])|\{\{|<[\w -]{1,40}>)"""
_NO_CONSTANT = r"(?!(?i:true|false|null|none|string)(?![^\s,;)]))"
_NO_CODE = r"""(?![a-z_.]{1,60}+(?:\(\)|[(\[]\\*+["'])|Optional\[|self\.)"""
_NO_PROSE = r"(?!-|(?:flag|option|argument|and|or|is|to|PASSWORD|TEXT|STRING)(?![^\s,.]))"
_QUOTED = (
    rf"""[bru]?(?P<quote>(?:\\*+["']){{3}}|\\*+["'`]|(?P<curly>[“\u2018])){_NO_VARIABLE}(?![\s),])"""
    r"((?:(?!(?P=quote)|(?(curly)[”\u2019]|(?!)))(?:\\.|[^\\\n])){1,200}+)(?(curly)[”\u2019]|(?P=quote))"
)
_BARE = (
    rf"{_NO_VARIABLE}{_NO_CONSTANT}{_NO_CODE}"
    r"""(?![{\[=])((?:[^\s"'\\,;&]|[,;&](?=[^\s"'\\,;&])(?!\w{1,40}=)){4,}+)"""
)
_VALUE = rf"(?:{_QUOTED}|{_BARE})"
_NEXT_WORD = (
    r"(?:[ \t]{1,3}+(?:\\\n[ \t]{0,24}+)?+|', ?(?='))"  # also on the next line, or in a list as Python prints it
)
_IN_COMMAND = r"(?:[^\n|&]|(?<=\\)\n|(?<=\w)&)"
_CURL = rf"curl\b(?:(?!curl\b){_IN_COMMAND}){{0,1000}}?\s"
_MYSQL = rf"(?<!lib/)(?:mysql(?:dump|admin)?|mariadb)(?= )(?:(?!mysql |mariadb ){_IN_COMMAND}){{0,200}}? "
_CURL_USER = rf"{_CURL}(?:-[a-zA-Z]{{0,5}}[uU]|--(?:proxy-)?user)[ =]?"

_COOKIES = r"""[\w.%$-]{1,100}+=(?:(?<==)"[^\s";]{1,4096}+"|[^\r\n"'\\])++"""
_ID_OWNERS = ("device", "install", "installation", "machine", "account", "anonymous", "organization", "stable")
_ID_NAME = rf"(?:(?i:(?:{'|'.join(_ID_OWNERS)}|privileged-user)[_ -]?(?:uu)?id|safety_identifier)|userID)"
_ID_VALUE = r"(?:sha256:)?(?=[\w-]{0,64}\d)[\w-]{16,}+"
_USER = r"""[^\s/\\"'`<>|:;,*?()\[\]{}$%]+"""
_HOME_PARENT = r"(?:/(?:var|usr|export|data|mnt|nfs|scratch|Volumes/Data))?"

# The kind; words of which the text must have one, as a quick test; and a pattern whose last group is masked.
_PATTERNS = [
    (kind, words, re.compile(pattern))
    for kind, words, pattern in (
        (_KEY, ("k-", "k_"), _START + r"((?:sk-|gsk_|[spr]k_(?:live|test)_)[\w-]{16,})"),
        (_KEY, ("_",), _START + r"((?:gh[pousr]|github_pat|hf|npm|r8)_[A-Za-z0-9]{20,}\w*)"),
        (
            _KEY,
            ("-",),
            _START + r"((?:xox[abeprs]|xapp|glpat|xai|pplx|nvapi|tvly|pypi)-(?=[\w-]{0,200}[\dA-Z])[\w-]{16,})",
        ),
        (_KEY, ("akia", "asia", "aiza"), _START + r"(A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])|AIza[\w-]{30,})"),
        (_KEY, ("eyj",), _START + r"(eyJ[\w-]{8,4096}+\.[\w-]{8,}+\.[\w-]*)"),
        (_KEY, (":aa",), r"(?<!\d)(\d{8,12}:AA[\w-]{30,})"),  # a Telegram bot's token
        (_KEY, ("bearer ",), rf"(?i:bearer) +({_KEY_VALUE})"),
        (_KEY, ("key", "secret", "token"), rf"(?i:{_KEY_NAME})(?:{_ASSIGNED}| is | )({_KEY_VALUE})"),
        (_PRIVATE_KEY, ("private key",), rf"{key_bodies.BEGIN}((?:[\w\s+/=:,]|\\+[nr/]|-(?!----))+)"),
        (_PRIVATE_KEY, ("private key",), rf"{key_bodies.BEGIN}({_KEY_LINES})"),
        (
            _PRIVATE_KEY,
            ("private-lines",),
            rf"Private-Lines: \d{{1,3}}({_KEY_LINES}(?:\s{{1,2}}[\w+/=]++(?!-))?)",
        ),  # PuTTY
        (_PRIVATE_KEY, ("age-secret",), r"AGE-SECRET-KEY-(1[A-Z0-9]{50,})"),
        (_PASSWORD, ("basic ",), rf"(?i:authorization{_ASSIGNED}basic) +([\w+/]{{8,}}=*)"),
        (_PASSWORD, ("pass", "pw"), rf"""{_PASSWORD_NAME}{_EQUALS}(?:{_QUOTED}|\\*+["']?{_BARE})"""),
        (_PASSWORD, ("-pass",), rf"{_PASSWORD_FLAG}(?:=|{_NEXT_WORD}{_NO_PROSE}){_VALUE}"),
        (_PASSWORD, ("pass", "pw"), rf"{_PASSWORD_NAME}(?:: ?str ?= ?|(?: is)? ){_QUOTED}"),
        (_PASSWORD, ("identified",), rf"(?i:identified (?:with \w{{1,40}} )?by) {_QUOTED}"),
        (_PASSWORD, ("pass",), rf"{_PASSWORD_NAME}>{_NO_VARIABLE}([^<\n]{{1,200}}+)</"),
        (_PASSWORD, ("value:",), rf"{_PASSWORD_NAME}\s{{1,40}}+value: {_VALUE}"),
        (_PASSWORD, ("env ",), rf"ENV \w{{0,40}}?{_PASSWORD_NAME} {_VALUE}"),
        (_PASSWORD, ("machine ",), r"machine \S{1,200}+\s{1,9}+login \S{1,200}+\s{1,9}+password (\S++)"),  # .netrc
        (_PASSWORD, ("requirepass", " pass:"), rf"(?:(?m:^|--)requirepass |-pass(?:in|out)? pass:){_VALUE}"),
        (_PASSWORD, (" login ",), rf"(?:docker|podman|helm registry|az) login(?: \S{{1,200}}+){{0,6}}? -p {_VALUE}"),
        (_PASSWORD, ("redis-cli",), rf"redis-cli(?: \S{{1,200}}+){{0,6}}? -a {_VALUE}"),
        (_KEY, ("secret",), rf"(?i:secret[_-]?key|client[_-]?secret){_EQUALS}{_QUOTED}"),
        (_KEY, ("curl",), rf"""{_CURL_USER}["']?({_KEY_VALUE}):(?![^\s"'])"""),  # a key as the user's name
        (_PASSWORD, ("sshpass",), rf"sshpass -p ?+{_VALUE}"),
        (_PASSWORD, ("mysql", "mariadb"), rf"{_MYSQL}-p(?!\d+:){_VALUE}"),
        (_PASSWORD, ("curl",), rf"""{_CURL_USER}\\*+["'][^\n:"']{{0,200}}+:{_NO_VARIABLE}([^\n"'\\]++)"""),
        (
            _PASSWORD,
            ("curl",),
            rf"""{_CURL_USER}[^\s:"']{{0,200}}+:(?:{_QUOTED}|{_NO_VARIABLE}(?!//)([^\s"'\\]++))""",
        ),
        (_PASSWORD, ("@",), r"""://[^\s/:@"\\]{0,200}:([^\s/@"\\]{1,200})@"""),
        (_COOKIE, ("cookie",), rf"(?i:cookie){_ASSIGNED}({_COOKIES})"),
        (_COOKIE, ("cookie: ",), r"Cookie: ((?=[\w.%+/-]{0,200}\d)[\w.%+/-]{16,}+)"),
        (_COOKIE, ("true\t", "false\t"), r"\t(?:TRUE|FALSE)\t\d{1,12}\t\S{1,100}+\t(\S++)"),  # curl's cookie jar
        (_COOKIE, ("curl",), rf"""{_CURL}(?:-b|--cookie) \\*+["']({_COOKIES})"""),
        (_COOKIE, ("curl",), rf"""{_CURL}(?:-b|--cookie) ([\w.-]{{1,100}}+=[^\s"'\\]++)"""),
        (
            _DEVICE_ID,
            (*_ID_OWNERS, "privileged-user", "safety_", "userid"),
            rf"{_ID_NAME}{_ASSIGNED}({_ID_VALUE})",
        ),
        (_DEVICE_ID, ("_account_",), r"user_([0-9a-f]{64}_account_[0-9a-f-]{0,36})"),  # Claude Code's user_id
        (_EMAIL, ("@",), _START + r"([A-Za-z0-9][\w.%+'-]{0,63}+@(?:[^\W_][\w-]{0,62}+\.){1,8}[A-Za-z]{2,24})"),
        (
            _HOME,
            ("home", "users"),
            rf"(?:{_START}{_HOME_PARENT}|(?<=/var)|(?<=/[a-z])(?=/Users))/(?:home|Users)\\*/"
            rf"({_USER}(?: [A-Z]\w{{1,30}}(?=/))?)",
        ),
        (_HOME, ("/root",), rf"{_START}(?<![.<~*_}})\]-])(?:/private)?(?:/var)?/(root)(?![\w-]|\.\w)"),
        (_HOME, ("projects/-",), r"projects/-(?:home|Users)-(\w+)"),  # a folder that an agent names after a path
        (_HOME, ("projects/-root",), r"projects/-(root)(?!\w)"),
        (_HOME, ("%2f",), r"(?i:%2F(?:home|Users)%2F)([\w.-]+)"),
        (_HOME, ("%2froot",), r"(?:(?<![\w.-])|(?<=%2F)|(?<=%3D))%2F(root)(?![\w.-])"),
        (_HOME, ("wsl",), rf"wsl(?:\$|\.localhost)\\++[\w.-]{{1,40}}\\++home\\++({_USER})"),
        (
            _HOME,
            ("users", "settings"),
            rf"(?i:[a-z]:[\\/]+(?:users|documents and settings))[\\/]+({_USER}(?: {_USER}(?=[\\/]))?)",
        ),
    )
]
_FIELD = re.compile(
    rf"(?s).*(?:(?P<key>(?i:{_KEY_NAME})\0{_KEY_VALUE})|(?P<password>{_PASSWORD_NAME}\0.+)"
    rf"|(?P<cookie>(?i:cookie)\0[\w.%$-]{{1,100}}=.+)|(?P<device_id>{_ID_NAME}\0{_ID_VALUE}))"
)
PASSWORD_FLAG = re.compile(_PASSWORD_FLAG)


def matches(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, the end and the kind of each match. They may overlap, and are in no order."""
    lower = text.lower()
    for kind, words, pattern in _PATTERNS:
        if any(word in lower for word in words):
            yield from ((*match.span(match.lastindex or 0), kind) for match in pattern.finditer(text))
    if "private key" in lower:
        yield from ((start, end, _PRIVATE_KEY) for start, end in key_bodies.before_end_lines(text))


def kind_of_field(name: str, value: str) -> str | None:
    """Return the kind of secret that a field's name shows its whole value to be, if any."""
    match = _FIELD.fullmatch(f"{name}\0{value}")
    return match.lastgroup.replace("_", " ") if match and match.lastgroup else None
