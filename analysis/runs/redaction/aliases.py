"""Stand-ins for private text. Equal texts get equal ones, so that differences still show."""

import hmac
import re
import secrets
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from kptiprof.analysis.benchmarks.commands import without_job_numbers

_ADDRESS = r"\d{1,3}(?:\.\d{1,3}){3}"
_PATH = re.compile(r"(?<![\w.*])(?:~\w*|\.{0,2})/[^\s\"',;]+")
_NODE_SET = re.compile(r"(?<![\w.-])(?:[\w.-]+\[\d[\d,/-]*\])+(?:[\w.-]*\w)?")
# A home folder, perhaps under its initial; a login; a mount's or a program's option.
_USER = re.compile(
    r"(?:/(?:homes?\d*|users?|u|people)/(?:\w/)?|(?<![\w/])~|\buser(?:name)?=)([\w.-]+)"
    r"|(?<![\w.-])([A-Za-z][\w.-]*)@(?!(?:tcp|o2ib|lo|gni|kfi)\d*\b)",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"([a-z][a-z_-]*[a-z])[_-]?\d.*")
# A shorter name is part of too many other words.
_DISTINCTIVE = 4
_ORDINARY = frozenset({"test", "user", "node", "host", "data", "file", "work", "read", "stat"})
_THREAD_NAME_BYTES = 15
# Roles are told by these, so a host called "work" or "ldlm" must leave them whole.
_SYSTEM_THREAD = re.compile(
    r"(?:kworker|ksoftirqd|swapper)/|(?:ll|mdt|ldlm|ptlrpcd|socknal|kiblnd|lnet)_|mdt\d+_\d"
)
_EVERYONES = frozenset({"root", "localhost", "(none)"})


class Aliases:
    """The key is random and never stored, so a stand-in cannot be checked against a guess."""

    def __init__(self) -> None:
        self.hosts: dict[str, str] = {}
        self._key = secrets.token_bytes(16)
        self._names: dict[str, str] = {}
        self._patterns: dict[bool, re.Pattern[str]] = {}

    def tag(self, kind: str, text: str) -> str:
        digest = hmac.digest(self._key, text.encode("utf-8", "backslashreplace"), "sha256")
        return f"{kind}-{digest.hex()[:8]}" if text else ""

    def path(self, text: str) -> str:
        return f"/{self.tag('path', text)}"

    def nid(self, text: str) -> str:
        address, at, network = text.partition("@")
        return self.tag("address", address) + at + network

    def host(self, name: str) -> str:
        if name and name not in self.hosts:
            alias = self.hosts[name] = f"host{len(self.hosts) + 1}"
            short, _, domain = name.partition(".")
            self._learn({name: alias})
            if not re.fullmatch(_ADDRESS, name):
                self._learn({short: alias} | ({domain: "domain"} if "." in domain else {}))
        return self.hosts.get(name, "")

    def learn_users(self, names: Iterable[str], texts: Iterable[str]) -> None:
        """These, and whoever has a home folder or a login in one of the texts."""
        found = ("".join(groups) for text in texts for groups in _USER.findall(text))
        self._learn(dict.fromkeys([*names, *found], "user"))

    def learn_other_hosts(self, names: Iterable[str]) -> None:
        """Those that were not recorded, such as a file server."""
        for name in names:
            if not re.fullmatch(_ADDRESS, name):
                self._learn({name: "host", name.partition(".")[0]: "host"})

    def _learn(self, names: dict[str, str]) -> None:
        for name, alias in names.items():
            if name and name.lower() not in _EVERYONES and name.lower() not in self._names:
                self._names[name.lower()] = alias
                self._patterns = {}

    def _pattern(self, joined: bool) -> re.Pattern[str]:
        """Known names as words of their own or, with `joined`, within other words too."""
        if joined not in self._patterns:
            names = sorted(self._names, key=len, reverse=True)
            forms = [rf"(?<!\d){_ADDRESS}", *(_form_of(name, joined) for name in names)]
            # falcon12 gives away falcon7's cluster, whether or not it was recorded.
            hosts = (name for name in names if self._names[name].startswith("host"))
            stems = {found[1] for name in hosts if (found := _NUMBERED.fullmatch(name))}
            forms += [rf"{s}[_-]?\d+" for s in sorted(stems) if joined and len(s) >= _DISTINCTIVE]
            self._patterns[joined] = re.compile("|".join(forms), re.IGNORECASE)
        return self._patterns[joined]

    def without_names(self, text: str) -> str:
        """For text that must stay, such as a file's name."""
        return self._pattern(joined=True).sub(self._stand_in, text)

    def without_words(self, text: str) -> str:
        """For text that the kernel chose, in which a name within a word is there by chance."""
        return self._pattern(joined=False).sub(self._stand_in, text)

    def _stand_in(self, found: re.Match[str]) -> str:
        name = found[0].lower()
        return self._names.get(name) or self.tag("address" if name[0].isdigit() else "host", name)

    def thread_name(self, text: str) -> str:
        """The kernel cuts these short, perhaps in the middle of a name."""
        if _SYSTEM_THREAD.match(text):
            return text
        for at in range(len(text) - _DISTINCTIVE + 1) if len(text) == _THREAD_NAME_BYTES else ():
            end = text[at:].lower()
            if cut := next((name for name in self._names if name.startswith(end)), None):
                return self.without_names(text[:at]) + self._names[cut]
        return self.without_names(text)

    def free_text(self, text: str) -> str:
        """For text that a user chose, such as a label."""
        text = _NODE_SET.sub(lambda found: self.tag("hosts", found[0]), text)
        return self.without_names(_PATH.sub(lambda found: self.path(found[0]), text))

    def command(self, words: Sequence[str]) -> list[str]:
        """Paths get a stand-in of their own: runs that differ only in those are paired up."""
        if not words:
            return []
        program, *arguments = words
        paths = [word for word in words if "/" in word]
        rest = ["/" if "/" in word else word for word in arguments]
        return [
            self.without_names(PurePath(program).name.partition(" ")[0]),
            *([self.tag("arguments", repr(rest))] if arguments else []),
            *([self._paths(paths)] if paths else []),
        ]

    def _paths(self, paths: list[str]) -> str:
        """Job numbers stay a number, so that `trend` still takes nightly runs for one series."""
        general = without_job_numbers(paths)
        number = f"/{int(self.tag('job', repr(paths))[-6:], 16):08}"
        return self.path(repr(general)) + number * (general != paths)


def _form_of(name: str, joined: bool) -> str:
    if not joined or name in _ORDINARY:
        return rf"(?<![^\W_]){re.escape(name)}(?![^\W_])"
    if len(name) >= _DISTINCTIVE:
        return re.escape(name)
    # A short one ends where letters turn to digits, or small letters to capitals.
    turn = r"(?-i:(?<=[a-z])(?=[A-Z]))"
    before = r"(?<!\d)" if name[0].isdigit() else rf"(?:(?<![^\W\d_])|{turn})"
    after = r"(?!\d)" if name[-1].isdigit() else rf"(?:(?![^\W\d_])|{turn})"
    return before + re.escape(name) + after
