"""The presets, and the words in which a user describes a state or a workload."""

import re
import shlex
from collections.abc import Iterable, Sequence

from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.sweep_folder import ALL_OFF, STATE_NAME, SWEEP_FILE, State
from kptiprof.tracer.system.workload import TASK_MITIGATIONS

OFF = "off"
DEFAULT = "default"
ORIGINAL = "original"  # what a machine goes back to after a sweep
BOOT_STATES = (OFF, "pti", "retpoline", DEFAULT)

# What each preset changes in ALL_OFF.
PRESETS: dict[str, tuple[str, ...]] = {
    "pti": ("pti=on",),
    # Plain `retpoline` means LFENCE on AMD under older kernels.
    "retpoline": ("spectre_v2=retpoline,generic",),
    "ibrs": ("spectre_v2=ibrs",),
    "eibrs": ("spectre_v2=eibrs",),
    "verw": (
        *("mds=full", "tsx_async_abort=full", "mmio_stale_data=full"),
        *("reg_file_data_sampling=on", "tsa=on"),
    ),
    "safe-ret": ("spec_rstack_overflow=safe-ret",),
    **{name: (facts[2],) for name, facts in TASK_MITIGATIONS.items()},
}
_KNOWN = (OFF, *PRESETS, DEFAULT)
_WORD = re.compile(r'(?:"[^"]*"|\S)+')

Definition = tuple[str, list[str]]


def parameter_name(word: str) -> str:
    return word.partition("=")[0].replace("-", "_")


def split_words(text: str) -> list[str]:
    """As the kernel splits its command line."""
    return _WORD.findall(text)


def read_definitions(presets: str, custom: Sequence[str]) -> list[Definition]:
    """From --states and each --state: a name and its words."""
    definitions = []
    for name in filter(None, map(str.strip, presets.split(","))):
        words = name.split("+")
        if unknown := [word for word in words if word not in _KNOWN]:
            raise KptiprofError(
                f"There is no preset called {unknown[0]!r}.",
                f"Choose from {', '.join(_KNOWN)}, or give boot parameters: --state 'NAME=pti=on'.",
            )
        definitions.append((name, words))
    for text in custom:
        name, _, rest = text.partition("=")
        words = split_words(rest)
        # `--state pti=on` is a parameter that lacks a name, not a state with the parameter `on`.
        names_parameter = parameter_name(name) in {*map(parameter_name, ALL_OFF), "mitigations"}
        if not words or (names_parameter and "=" not in rest):
            raise KptiprofError(
                f"--state {text!r} is not NAME=PARAMETERS.", "For example: --state 'on=pti=on'."
            )
        definitions.append((name, words))
    _check_names([name for name, _ in definitions])
    return definitions


def read_workloads(texts: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """From each --workload: a name, and a command that is split as a shell would."""
    commands: dict[str, tuple[str, ...]] = {}
    for text in texts:
        name, _, command = (part.strip() for part in text.partition("="))
        try:
            words = tuple(shlex.split(command))
        except ValueError as error:
            raise KptiprofError(f"--workload {text!r}: {error}.", "Check its quotes.") from error
        if not (words and STATE_NAME.match(name)):
            raise KptiprofError(
                f"--workload {text!r} is not NAME=COMMAND.",
                "For example: --workload 'metadata=mdtest -n 1000'. A name has no spaces.",
            )
        if name in commands:
            raise KptiprofError(f"Two workloads are called {name}.", "Give each its own name.")
        commands[name] = words
    return commands


def _check_names(names: list[str]) -> None:
    for name in names:
        if not STATE_NAME.match(name) or name == SWEEP_FILE:
            raise KptiprofError(
                f"{name!r} cannot name a state, since it names its folder too.",
                "Use up to 64 letters, digits and . _ + -, starting with a letter or digit.",
            )
        if name == ORIGINAL:
            raise KptiprofError(f"The name {name} is kptiprof's own.", "Choose another.")
        if names.count(name) > 1:
            raise KptiprofError(f"Two states are called {name}.", "Give each its own name.")
    if len(names) < 2:
        raise KptiprofError(
            "A sweep needs two states or more.", "The first is the baseline: --states off,pti."
        )


def needs_boot(definitions: Iterable[Definition]) -> bool:
    return any(word not in (OFF, *TASK_MITIGATIONS) for _, words in definitions for word in words)


def make_state(definition: Definition, boots: bool) -> State:
    """Without `boots`, `off` is the running kernel with no per-task mitigation asked for."""
    name, words = definition
    presets = [word for word in words if word in PRESETS]
    exclusive = boots and DEFAULT not in words and (OFF in words or bool(presets))
    facts: dict[str, str] = {}
    parameters = list(ALL_OFF) if exclusive else []
    for word in words:
        kind, colon, value = word.partition(":")
        if colon and kind in ("microcode", "kernel"):
            facts[kind] = value
        elif word in PRESETS:
            parameters += PRESETS[word] if boots else ()
        elif word not in _KNOWN:
            if word == "--" or not word.isprintable():
                raise KptiprofError(f"{word!r} is not a boot parameter.", "Leave it out.")
            parameters.append(word)
    return State(
        name=name,
        parameters=_last_of_each(parameters),
        mitigate=tuple(sorted(set(presets) & set(TASK_MITIGATIONS))),
        microcode=_revision(facts["microcode"]) if "microcode" in facts else None,
        kernel=facts.get("kernel"),
        expects=tuple(dict.fromkeys(presets)),
        exclusive=exclusive,
    )


def _last_of_each(parameters: list[str]) -> tuple[str, ...]:
    """Kernels differ in which of two values wins. Others, such as hugepages=, may repeat."""
    ours = set(map(parameter_name, ALL_OFF))
    last = {parameter_name(word): word for word in parameters if parameter_name(word) in ours}
    return (*last.values(), *(word for word in parameters if parameter_name(word) not in ours))


def _revision(text: str) -> str:
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", text):
        raise KptiprofError(
            f"{text!r} is not a microcode revision.",
            "Give it as /proc/cpuinfo does: microcode:0x2006e05.",
        )
    return hex(int(text, 16))
