"""Takes off whatever a harness put before each line, having learnt it from the log itself.

A prefix is what stands before a line that some benchmark is known by, and before its neighbours.
"""

import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from kptiprof.analysis.benchmarks.lines import Line

HOST_LABEL = re.compile(r"([A-Za-z0-9][\w.-]{0,79}):(?: (\s*)|$)")  # pdsh and clush
_LONGEST_PREFIX = 200
_LONGEST_LANDMARK = 200
_NEIGHBOURS = 4
_MOST_HELD_LINES, _MOST_HELD_BYTES = 200, 1 << 20
_MOST_PREFIXES, _MOST_SHAPES = 64, 4096
_SAME_DIGITS = bytes.maketrans(b"123456789", b"0" * 9)
# Each of these may give way to another of its kind from one line to the next.
_KINDS = [
    re.compile(words, re.IGNORECASE)
    for words in (
        "trace|debug|info|notice|warning|warn|error|critical|fatal",
        "stdout|stderr|out|err",
        "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec",
        "mon|tue|wed|thu|fri|sat|sun",
        "am|pm",
    )
]
_TOKEN = re.compile(r"\s*+(?:(\d+)|([^\W\d_]+)|(.))")
_TIME = re.compile(r"\d{4}[-/]\d\d[-/]\d\dT?|\d+:\d\d(?::\d\d)?(?:[.,]\d+)?Z?(?![.\d])")
# An address, a name, or a number that is set off as ranks and process ids are.
_WHO = re.compile(r"(?<![\w.])(?:\d+(?:\.\d+){3}|[^\W\d][\w.-]*|\d{1,8}(?=[:\]>),]))")
_STRING = r'"(?:[^"\\]|\\.)*+"'
_KEPT_AS_JSON = re.compile(rf'\{{"log": ?({_STRING})|({_STRING}),?$')  # by Docker, and by Ansible


def without_prefixes(lines: Iterable[Line], landmark: re.Pattern[str]) -> Iterator[Line]:
    """The same lines, a little later. The host or rank in a prefix becomes the line's source."""
    window = _Window(landmark)
    for line in lines:
        if quoted := _KEPT_AS_JSON.match(line.text):
            with suppress(msgspec.DecodeError):
                line.set_text(msgspec.json.decode(quoted[1] or quoted[2], type=str).rstrip())
        window.ahead.append(line)
        if len(window.ahead) > _NEIGHBOURS:
            window.advance()
            yield from window.release()
    while window.ahead:
        window.advance()
    yield from (line for line, _ in window.behind)


class _Window:
    def __init__(self, landmark: re.Pattern[str]) -> None:
        self.ahead: deque[Line] = deque()
        # Each with the text that it had. A prefix is seldom learnt from its first line.
        self.behind: deque[tuple[Line, str]] = deque()
        self._landmark = landmark
        self._plain_shapes: set[bytes] = set()
        self._known: deque[re.Pattern[str]] = deque(maxlen=_MOST_PREFIXES)

    def advance(self) -> None:
        line = self.ahead.popleft()
        text = line.text
        if found := self._find_landmark(text[: _LONGEST_PREFIX + _LONGEST_LANDMARK]):
            if found.start():
                self._learn(line, found.start())
            else:
                self._known.clear()
        if self._known:
            matches = filter(None, (prefix.match(text) for prefix in self._known))
            if longest := max(matches, key=re.Match.end, default=None):
                _take_off(longest, line)
        self.behind.append((line, text))

    def _find_landmark(self, text: str) -> re.Match[str] | None:
        """The search is slow, and most lines of a long log differ only in their digits."""
        shape = text.encode().translate(_SAME_DIGITS)
        if shape in self._plain_shapes:
            return None
        found = self._landmark.search(text)
        if not found and len(self._plain_shapes) < _MOST_SHAPES:
            self._plain_shapes.add(shape)
        return found

    def release(self) -> Iterator[Line]:
        held = self.behind
        while len(held) > _MOST_HELD_LINES or held[-1][0].end - held[0][0].end > _MOST_HELD_BYTES:
            yield held.popleft()[0]

    def _learn(self, line: Line, length: int) -> None:
        label = None if line.source else HOST_LABEL.match(line.text)
        sample = line.text[:length].rstrip()
        is_known = any(prefix.fullmatch(sample) for prefix in self._known)
        if is_known or length > _LONGEST_PREFIX or (label and label.end() >= length):
            return
        earlier = (text for _, text in itertools.islice(reversed(self.behind), _NEIGHBOURS))
        around = [text for text in (*earlier, *(each.text for each in self.ahead)) if text]
        prefix = _like(sample)
        if sum(bool(prefix.match(text)) for text in around) < min(2, len(around)):
            return
        self._known.appendleft(prefix)
        for held, text in self.behind:
            if held.text is text and (found := prefix.match(text)):
                _take_off(found, held)


def _like(sample: str) -> re.Pattern[str]:
    """Matches the sample with other numbers, padding, dates and levels in it."""
    parts = []
    for digits, word, mark in _TOKEN.findall(sample):
        kind = next((kind.pattern for kind in _KINDS if kind.fullmatch(word)), None)
        parts.append(r"\d++" if digits else f"(?i:{kind})" if kind else re.escape(word or mark))
    return re.compile(r"\s*+".join(parts) + r"(?!\w)" * sample[-1].isalnum())


def _take_off(prefix: re.Match[str], line: Line) -> None:
    names = _WHO.findall(_TIME.sub(" ", prefix[0]))
    lasting = (name for name in names if not any(kind.fullmatch(name) for kind in _KINDS))
    line.source = " ".join([line.source, *lasting]).strip()
    rest = line.text[prefix.end() :]
    line.set_text(rest[rest.startswith((" ", "\t")) :])
