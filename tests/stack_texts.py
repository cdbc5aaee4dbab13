"""One profile, as each tracer prints it. A stack is its user frames and its kernel frames."""

import json
from collections import Counter

WRITE = ("entry_SYSCALL_64_after_hwframe", "do_syscall_64", "__x64_sys_pwrite64", "vfs_write")
CALLER = ("main", "pwrite64")
PROFILE = {
    (("main", "fill"), ()): 8,
    (CALLER, (*WRITE, "ll_file_write_iter")): 5,
    (CALLER, (*WRITE, "srso_safe_ret")): 2,
    (CALLER, (*WRITE, "schedule", "__schedule")): 1,
    (CALLER, ("entry_SYSCALL_64",)): 3,
    (("main", "sync"), ("entry_SYSCALL_64",)): 1,
}
PERIOD = 1_000_000
FIELDS = ("comm", "tid", "pid", "cpu", "misc", "time", "period", "event", "symoff", "dso", "insn")


def perf_script(profile, fields=FIELDS, name="iobench", graphs=True):
    """With perf's own padding."""
    text = ""
    for (user, kernel), count in profile.items():
        ids = "4100/4101 " if {"pid", "tid"} <= set(fields) else " 4101 "
        parts = {
            "comm": f"{name} " if graphs else f"{name:>16} ",
            "tid": ids,
            "cpu": "[002] ",
            "misc": f"{'K' if kernel else 'U':<6}",
            "time": "  100.010000: ",
            "period": f"{PERIOD:>10} ",
            "event": "cycles:P: ",
        }
        frames = [
            f"{address:>16x} {symbol}" + "+0x1c" * ("symoff" in fields) + file * ("dso" in fields)
            for symbols, address, file in (
                (kernel, 0xFFFFFFFF81401230, " ([kernel.kallsyms])"),
                (user, 0x7F10AA001230, " (/bin/iobench)"),
            )
            for symbol in reversed(symbols)
        ]
        sample = "".join(part for field, part in parts.items() if field in fields)
        sample += "".join(f"\n\t{frame}" for frame in frames) + "\n" if graphs else f" {frames[0]}"
        text += (sample + " insn: 48 89 e5" * ("insn" in fields) + "\n") * count
    return text


def folded(profile, spell="{}_[k]".format, spell_user=str):
    return "".join(
        ";".join(["iobench", *map(spell_user, user), *map(spell, kernel)]) + f" {count}\n"
        for (user, kernel), count in profile.items()
    )


def bcc(profile, delimiter=()):
    text = "Sampling at 49 Hertz of all threads by user + kernel stack... Hit Ctrl-C to end.\n^C\n"
    for (user, kernel), count in profile.items():
        frames = (*reversed(kernel), *(delimiter if kernel else ()), *reversed(user))
        text += "".join(f"    {frame}\n" for frame in frames)
        text += f"    -                iobench (4100)\n        {count}\n\n"
    return text


def _stack(frames):
    return "".join(f"\n    {frame}+21" for frame in reversed(frames)) + "\n" * bool(frames)


def bpftrace(profile, key="iobench, {user}, {kernel}"):
    return "Attaching 1 probe...\n^C\n\n" + "".join(
        f"@[{key.format(user=_stack(user), kernel=_stack(kernel))}]: {count}\n"
        for (user, kernel), count in profile.items()
    )


def bpftrace_json(profile):
    entries = {f"{_stack(k)},{_stack(u)},iobench": n for (u, k), n in profile.items()}
    return json.dumps({"type": "map", "data": {"@": entries}}) + "\n"


def _tree(chains, whole, indent, relative):
    """As perf draws it: what has one way to go is a column of names."""
    heads = Counter()
    for chain, count in chains.items():
        heads[chain[0]] += count
    lines = []
    for at, (head, count) in enumerate(heads.most_common(), 1):
        rest = {chain[1:]: n for chain, n in chains.items() if chain[0] == head and chain[1:]}
        bar = "|" if at < len(heads) else " "
        lines += [f"{indent}|", f"{indent}{bar}--{count / whole:.2%}--{head}"]
        inner = f"{indent}{bar}          "
        while len({chain[0] for chain in rest}) == 1 and sum(rest.values()) == count:
            lines.append(inner + next(iter(rest))[0])
            rest = {chain[1:]: n for chain, n in rest.items() if chain[1:]}
        lines += _tree(rest, count if relative else whole, inner, relative)
    return lines


def perf_report(profile, style="graph", order="callee", children=False):
    total, rows = sum(profile.values()), {}
    for (user, kernel), count in profile.items():
        frames = (*user, *kernel)
        chains = rows.setdefault((frames[-1], bool(kernel)), Counter())
        chains[frames if order == "caller" else frames[::-1]] += count
    lines = [
        f"# Samples: {total}  of event 'cycles:P'",
        f"# Event count (approx.): {total * PERIOD}",
        f"# {'Children      Self' if children else 'Overhead'}  Command  Shared Object      Symbol",
    ]
    if children:
        lines += ["   100.00%     0.00%  iobench  iobench            [.] main"]
        lines += ["            |", "            ---main", "               fill"] * (style != "none")
    for (leaf, in_kernel), chains in rows.items():
        own, place = chains.total(), "[kernel.kallsyms]  [k]" if in_kernel else "iobench  [.]"
        lines.append(f"{own / total:>10.2%}" * (1 + children) + f"  iobench  {place} {leaf}")
        if style in ("graph", "fractal"):
            lines += _tree(chains, total if style == "graph" else own, " " * 12, style != "graph")
        for chain, count in chains.items():
            if style == "flat":
                lines += [f"{count / total:>17.2%}", *(f"{'':16}{name}" for name in chain), ""]
            elif style == "folded":
                lines.append(f"{count} {';'.join(chain)}")
    return "\n".join(lines) + "\n"
