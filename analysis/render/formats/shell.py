"""Breaks a long shell command into lines that still make one command."""

import re

_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")
_HANG = "  "
_GOES_ON = " \\"


def command_lines(command: str, width: int) -> list[str]:
    """A word that is longer than a line stays whole."""
    lines: list[str] = []
    for word in _WORD.findall(command):
        if lines and len(f"{lines[-1]} {word}{_GOES_ON}") <= width and not lines[-1].endswith("&&"):
            lines[-1] += f" {word}"
        else:
            lines.append(_HANG * bool(lines) + word)
    return [line + _GOES_ON for line in lines[:-1]] + lines[-1:]
