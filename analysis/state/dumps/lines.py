"""Takes off what terminals, mail and parallel shells add to lines."""

import re
from collections import Counter

from kptiprof.analysis.state.dumps.entries import NAME, VERDICT, entry_in
from kptiprof.analysis.state.dumps.refusals import several_hosts
from kptiprof.analysis.state.wording import KNOWN_FILES, read_file

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_IRC_KEY = re.compile(r"\x03\d\d([^\x03\n]{0,40}?)(?:: *)?\x03")  # inxi's, when it has no terminal
_QUOTE = re.compile(r"(?:> ?)+")
_TIME = re.compile(
    r"\[?(?:\d{4}-\d\d-\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d[\d.,]*"
    r"(?:Z|[+-]\d\d:?\d\d)?\]?(?: |$)"
)
_NODE = re.compile(r" {0,8}([\w.\[\],-]{1,200}): ")  # as clush, pdsh and srun start each line
_AFTER_NODE = re.compile(
    r"\s*(Archite[ck]tur\w*:|Vulnerabilit|\S*vulnerabilities/|\S*/debug/x86/|Type: |CVE-\d|==> )"
)
_RULE = re.compile(r"\s*([:=*#`~_-])\1{2,}")
# A path, a heading, a padded key, a key that we need, or a shell prompt.
_ENTRY = re.compile(r"^/(sys|proc)/|==>|^\S+:$|:  |  :|^\s*[Ff]lags\s*:|[$#]( |$)|^[\w.-]+ = ")
_NARROWEST_SCREEN = 60
_MAX_PIECES = 10
_LONGEST_TEXT = 1000


def plain_lines(text: str, source: str) -> list[str]:
    text = _IRC_KEY.sub(r"\1:", _COLOUR.sub("", text))
    text = text.replace("\x03", "").replace("\0", "").replace("\xa0", " ").replace("\uff1a", ":")
    lines = [line.expandtabs().rstrip() for line in text.splitlines() if line.strip()]
    for prefix in (_QUOTE, _TIME):
        # The checker starts a few of its own lines with ">".
        if 3 * sum(bool(prefix.match(line)) for line in lines) > len(lines):
            lines = [
                line[found.end() :] if (found := prefix.match(line)) else line for line in lines
            ]
    lines = _without_node_prefix(lines, source)
    return [line for line in lines if line.strip() and not _RULE.fullmatch(line)]


def _is_ours(key: str) -> bool:
    return key in ("Type", "status", "mitigation") or bool(VERDICT.match(f"{key}:"))


def _node_of(line: str) -> str | None:
    found = _NODE.match(line)
    if not found or _is_ours(found[1]):
        return None
    rest = line[found.end() :]
    is_ours = _AFTER_NODE.match(rest) or (NAME.search(rest, 0, 60) and entry_in(rest))
    return found[1] if is_ours and not rest.startswith(" " * 9) else None


def _without_node_prefix(lines: list[str], source: str) -> list[str]:
    nodes = set(filter(None, map(_node_of, lines))) - {"bugs", "cat", "grep", "head", "tail"}
    # Before one text stands its file's name. Before many, it is a node's, even if that is "mds".
    heads = Counter(
        found[1]
        for line in set(lines)
        if (found := _NODE.match(line)) and VERDICT.match(line[found.end() :].lstrip())
    )
    nodes |= {head for head, count in heads.items() if count > 2 and not _is_ours(head)}
    if len(nodes) > 1:
        raise several_hosts(f"{source} describes {len(nodes)} hosts.")
    for node in nodes:
        prefix = re.compile(rf" *{re.escape(node)}:(?: |$)")
        lines = [line[found.end() :] if (found := prefix.match(line)) else line for line in lines]
    return lines


def _value_column(line: str) -> int:
    key = re.match(r"[^:]+: +(?=\S)", line)
    return key.end() if key else 0


def _starts_entry(line: str, before: str) -> bool:
    follows_value = not before.endswith((":", ";", ","))
    is_value = follows_value and VERDICT.match(line.lstrip())
    return bool(_ENTRY.search(line) or is_value or entry_in(line))


def _completes(pieces: list[str], line: str) -> bool:
    """Whether a vulnerability's entry, with `line` added, is wholly in known phrases."""
    if len(pieces) >= _MAX_PIECES or len(pieces[0]) > _LONGEST_TEXT:
        return False
    name, text = entry_in("".join(pieces)) or ("", "")
    return bool(text) and name in KNOWN_FILES and not read_file(name, text + line).unrecognised


def _is_whole(pieces: list[str]) -> bool:
    if len(pieces) >= _MAX_PIECES or re.search('(?<!")[:;,]$', pieces[-1][-2:]):
        return False
    text = "".join(pieces).strip()[:_LONGEST_TEXT]
    if VERDICT.match(text):  # its name is on the line before
        return any(not read_file(name, text).unrecognised for name in KNOWN_FILES)
    return _completes(pieces, "")


def unwrapped(lines: list[str]) -> list[str]:
    """Joins lines broken by lscpu (indented to the values) or by a terminal or mail (not)."""
    width = max(map(len, lines), default=0)
    rows: list[list[str]] = []
    column, previous = 0, ""
    for line in lines:
        needed = 0 if "==>" in previous else len(previous) + 1 + len(line.split()[0])
        no_room = needed > width >= _NARROWEST_SCREEN
        if no_room and rows and _is_whole(rows[-1]) and not re.search(r"[;,] ?\S", line):
            no_room = False  # the longest line of a paste, and then the mail goes on
        gap = "" if len(previous) == width else " "
        if column and not line[:column].strip():
            rows[-1].append(gap + line[column:])
        elif rows and (
            _completes(rows[-1], line) or (no_room and not _starts_entry(line, previous))
        ):
            rows[-1].append(gap + line)
        else:
            rows.append([line])
            column = _value_column(line)
        previous = line
    return list(map(_joined, rows))


def _joined(pieces: list[str]) -> str:
    if len(pieces) > 1 and re.search(r"(?i)\bflags\s*:|:\s+fpu ", pieces[0]):
        # A break may or may not split a word. Only a few flags are looked up, so keep both.
        return " ".join([*pieces, "".join(pieces)[_value_column(pieces[0]) :]])
    return "".join(pieces)
