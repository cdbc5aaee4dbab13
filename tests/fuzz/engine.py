"""Fuzzes one target in this process: python -m tests.fuzz.engine FAMILY TARGET FOLDER [FLAG...]"""

import random
import re
import sys
from pathlib import Path

import atheris

_TOKEN = re.compile(rb"(?<![\d.])[\d.]+|(?<![A-Za-z_])[A-Za-z_]+|\s+|[^\w.]")
_LINE = re.compile(rb"(?m)^.*\n?")
_ODD = [
    *("0", "0.0", "-1", "9" * 20, "9" * 400, "1e99", "1e-99", "1e999", "nan", "inf", "", "\0"),
    *("\n", "\r", "\t", '"', "\u00b2", "\u0663", "\u2028", "\ufeff"),
]


def edited(data: bytes, words: list[bytes], chance: random.Random) -> bytes:
    """Changes a word or a line. Changed bytes seldom get past a regular expression."""
    form = _TOKEN if chance.random() < 0.7 else _LINE
    part, other = (form.search(data, chance.randrange(len(data) + 1)) for _ in range(2))
    if not (part and other):
        return data + chance.choice(words)
    repeated = part[0] * chance.choice([2, 2, 3, 50, 2000])
    new = chance.choice([b"", other[0], other[0] + part[0], repeated, *chance.choices(words, k=3)])
    return data[: part.start()] + new + data[part.end() :]


def main() -> None:
    family, name, folder, *flags = sys.argv[1:]
    with atheris.instrument_imports(include=["kptiprof"], enable_loader_override=False):
        from tests.fuzz.target import targets_of

        target = next(each for each in targets_of(family) if each.name == name)
        for number, seed in enumerate(target.seed_bytes):
            Path(folder, f"seed-{number}").write_bytes(seed)
            target.run(seed)  # so that what it imports late is instrumented too
    words = [word.encode() for word in (*target.words, *_ODD)]

    def mutate(data: bytes, most_bytes: int, seed: int) -> bytes:
        chance = random.Random(seed)
        if target.is_text and chance.random() < 0.7:
            return edited(data, words, chance)[:most_bytes]
        return atheris.Mutate(data, most_bytes)

    flags += [f"-max_len={target.most_bytes}", "-len_control=0", "-entropic_scale_per_exec_time=1"]
    atheris.Setup([sys.argv[0], *flags, folder], target.run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
