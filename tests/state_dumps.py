"""One host's state, as each of the usual tools prints it."""

import json
import textwrap

FLAWS = "/sys/devices/system/cpu/vulnerabilities/"
MODEL = "Intel(R) Xeon(R) Gold 6130 CPU @ 2.10GHz"
FLAGS = "fpu vme de pse tsc msr pcid pti ssbd ibrs ibpb stibp"
# The texts that each file may have. The first are those of one real kind of host.
TEXTS = {
    "itlb_multihit": ["KVM: Mitigation: VMX disabled", "KVM: Vulnerable", "Not affected"],
    "l1tf": [
        "Mitigation: PTE Inversion; VMX: conditional cache flushes, SMT vulnerable",
        "Not affected",
    ],
    "mds": [
        "Mitigation: Clear CPU buffers; SMT vulnerable",
        "Vulnerable: Clear CPU buffers attempted, no microcode; SMT Host state unknown",
    ],
    "meltdown": ["Mitigation: PTI", "Vulnerable"],
    "spec_store_bypass": [
        "Mitigation: Speculative Store Bypass disabled via prctl and seccomp",
        "Vulnerable",
    ],
    "spectre_v1": ["Mitigation: usercopy/swapgs barriers and __user pointer sanitization"],
    "spectre_v2": [
        "Mitigation: Retpolines, IBPB: conditional, IBRS_FW, STIBP: conditional, RSB filling",
        "Mitigation: IBRS; IBPB: always-on; RSB filling; PBRSB-eIBRS: Not affected; BHI: SW loop",
        "Vulnerable, IBPB: disabled, STIBP: disabled",
    ],
    "srbds": ["Not affected", "Unknown: Dependent on hypervisor status"],
    "tsx_async_abort": ["Not affected", "Mitigation: TSX disabled"],
}
USUAL = {name: texts[0] for name, texts in TEXTS.items()}
_CVES = "2018-12207 2018-3620 2018-12130 2017-5754 2018-3639 2017-5753 2017-5715 2020-0543"
CVES = dict(zip(TEXTS, [*_CVES.split(), "2019-11135"], strict=True))
# Its word before a name, and its keys for the model, the threads and the flags.
LANGUAGES = {
    "en": ("Vulnerability", "Model name:", "Thread(s) per core:", "Flags:"),
    "fr": ("Vulnérabilité", "Nom de modèle\xa0:", "Thread(s) par cœur\xa0:", "Drapeaux\xa0:"),
    "pl": ("Podatność", "Nazwa modelu:", "Wątków na rdzeń:", "Flagi:"),
    "uk": ("Вразливість", "Назва моделі:", "Потоків на ядро:", "Прапорці:"),
    "zh": ("Vulnerability", "型号名称\uff1a", "每个核的线程数\uff1a", "标记\uff1a"),
}


def each(template):
    return lambda files: "".join(template.format(n=n, t=t) + "\n" for n, t in files.items())


def lscpu_rows(files, language):
    title, model, threads, flags = LANGUAGES[language]
    colon = model[model.index("\xa0") :] if "\xa0" in model else model[-1]
    rows = [(model, MODEL), (threads, "2"), (flags, FLAGS.replace(" pti", ""))]
    if "PTI" in files["meltdown"]:
        rows[-1] = (flags, FLAGS)
    for name, text in files.items():
        if text.startswith("Mitigation"):
            text = text.replace(":", ";", 1).replace(":", "")
        rows.append((f"{title} {name.replace('_', ' ').capitalize()}{colon}", text))
    return rows


def lscpu(language):
    return lambda files: "".join(f"{k:<40}{v}\n" for k, v in lscpu_rows(files, language))


def lscpu_json(files):
    return json.dumps({"lscpu": [{"field": k, "data": v} for k, v in lscpu_rows(files, "fr")]})


def inxi(width):
    def dump(files):
        rows = ["Info: model: Intel Xeon Gold 6130 bits: 64", "Flags: avx ht", "Vulnerabilities:"]
        for name, text in files.items():
            kind = "mitigation" if text.startswith("Mitigation") else "status"
            rows.append(f"Type: {name} {kind}: {text.replace('Mitigation: ', '')}")
        indents = {"initial_indent": "  ", "subsequent_indent": "    ", "break_on_hyphens": False}
        return "CPU:\n" + "".join(textwrap.fill(row, width, **indents) + "\n" for row in rows)

    return dump


def checker(files):
    text = f"Spectre and Meltdown mitigation detection tool v0.46\nCPU is {MODEL}\n"
    for name, said in files.items():
        text += f"\n\x1b[1;34mCVE-{CVES[name]} aka 'a name'\x1b[0m\n"
        text += f"* Mitigated according to the /sys interface:  YES  ({said})\n"
        text += "> STATUS:  NOT VULNERABLE  (its own words)\n"
    return text


def bare(files):
    return "".join(f"{files[name]}\n" for name in sorted(files))


LAYOUTS = {
    "grep": each(FLAWS + "{n}:{t}"),
    "grep -n": each(FLAWS + "{n}:1:{t}"),
    "echo and cat": each(FLAWS + "{n}\n{t}"),
    "bare names": each("{n}\n{t}"),
    "headings": each("--- {n} ---\n  {t}\n"),
    "more": each("::::::::::::::\n" + FLAWS + "{n}\n::::::::::::::\n{t}"),
    "typed": each("[root@oss1 ~]# cat " + FLAWS + "{n}\n{t}"),
    "columns": each("{n:<24}{t}"),
    "tabs": each("{n}\t{t}"),
    "equals": each("{n} = {t}"),
    "arrows": each(FLAWS + "{n} -> {t}"),
    "markdown": each("| `{n}` | {t} |"),
    "strings": each('  "{n}": "{t}",'),
    "cat": bare,
    "ls and cat": lambda files: "  ".join(files) + "\n$ cat *\n" + bare(files),
    "braces": lambda files: f"$ cat {FLAWS}{{{','.join(sorted(files))}}}\n" + bare(files),
    **{f"lscpu-{language}": lscpu(language) for language in LANGUAGES},
    "lscpu-json": lscpu_json,
    **{f"inxi-{width}": inxi(width) for width in (40, 80)},
    "checker": checker,
}
