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
_HOME = re.compile(r"/(?:home\d*|users?|u)/([^/\s\"':]+)")
_EVERYONES = frozenset({"root", "localhost", "(none)"})


class Aliases:
    """The key is random and never stored, so a stand-in cannot be checked against a guess."""

    def __init__(self) -> None:
        self.hosts: dict[str, str] = {}
        self._key = secrets.token_bytes(16)
        self._names: dict[str, str] = {}
        self._pattern = re.compile(_ADDRESS)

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
        """These, and whoever has a home folder in one of the texts."""
        homes = (name for text in texts for name in _HOME.findall(text))
        self._learn(dict.fromkeys([*names, *homes], "user"))

    def _learn(self, names: dict[str, str]) -> None:
        for name, alias in names.items():
            if name and name.lower() not in _EVERYONES:
                self._names.setdefault(name.lower(), alias)
        known = [re.escape(name) for name in sorted(self._names, key=len, reverse=True)]
        words = "|".join([_ADDRESS, *known])
        self._pattern = re.compile(rf"(?<![^\W_])(?:{words})(?![^\W_])", re.IGNORECASE)

    def without_names(self, text: str) -> str:
        """For text that must stay, such as a thread's name."""
        return self._pattern.sub(
            lambda found: self._names.get(found[0].lower()) or self.tag("address", found[0]), text
        )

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
