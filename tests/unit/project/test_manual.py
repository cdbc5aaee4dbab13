"""The manual is short, its links lead somewhere, its commands run, and its output is today's."""

import glob
import re
import shlex
import shutil
from itertools import pairwise, takewhile
from pathlib import Path

import click
import pytest

from kptiprof.cli.main import COMMANDS, kptiprof
from tests.benchmark_logs import IOR
from tests.support import DATA, EXAMPLES, ROOT

PAGES = [
    ROOT / "README.md",
    *(page for folder in ("docs", "examples", "tests") for page in (ROOT / folder).rglob("*.md")),
]
CODE_BLOCK = re.compile(r"^```.*?^```", re.M | re.S)
CODE = re.compile(r"`([^`]+)`")
DOCS = sorted((ROOT / "docs").glob("*.md"))
MOST_WORDS = 22_000
# What the manual's file names stand for.
COPIES = {
    "before.kprof": DATA / "lustre-pair-off.kprof",
    "after.kprof": DATA / "lustre-pair-server-pti.kprof",
    "first.kprof": DATA / "read-off.kprof",
    "job.kprof": DATA / "sweep/pti/round-01.kprof",
    "kpti": DATA / "sweep",
    "sweep-ior": DATA / "sweep",
}


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ +(.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_relative_link_and_anchor_resolves():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\(([^)\s]+)\)", CODE.sub("", prose(page)))
        if "://" not in link
    ]
    assert len(links) > 80

    def resolves(page, link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [each for each in links if not resolves(*each)] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [
        page for page in (ROOT / "docs").glob("*.md") if f"docs/{page.name}" not in readme
    ] == []


def test_every_option_in_an_example_exists():
    context = click.Context(kptiprof)
    commands = {name: kptiprof.get_command(context, name) for name in COMMANDS}
    texts = [each.help for each in (kptiprof, *commands.values())]
    for page in PAGES:
        texts += CODE_BLOCK.findall(page.read_text()) + CODE.findall(prose(page))
    # A workload's options are its own.
    texts = [re.sub(r"--workload '[^']*'", "--workload", text) for text in texts]
    example = re.compile(rf"(?:^|kptiprof )({'|'.join(COMMANDS)}) ([^`\n]*)")
    used = [
        (name, word)
        for text in texts
        for name, rest in example.findall(text.replace("\\\n", ""))
        for word in re.findall(r"(?<= )--?[a-z][\w-]*", re.split(r" -- | \| ", f" {rest}")[0])
    ]
    assert len(used) > 80
    known = {
        (name, option)
        for name, command in commands.items()
        for parameter in command.get_params(context)
        for option in parameter.opts + parameter.secondary_opts
    }
    assert set(used) - known == set()


def test_the_docs_keep_to_their_length():
    assert sum(len(page.read_text().split()) for page in DOCS) <= MOST_WORDS


def test_the_source_files_that_the_architecture_names_exist():
    named = CODE.findall(prose(ROOT / "docs/architecture.md"))
    paths = [name for name in named if re.fullmatch(r"[a-z_]+/[a-z_./]*", name)]
    assert len(paths) > 20
    assert [p for p in paths if not ((ROOT / p).exists() or (ROOT / "analysis" / p).exists())] == []


def commands_in(script):
    """The arguments of each kptiprof command, also after sudo, in a pipe or inside quotes."""
    for line in script.replace("\\\n", " ").splitlines():
        if not re.search(r"(?<![\w/.-])kptiprof ", line):
            continue
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = list(lexer)
        for at, word in enumerate(words):
            if word == "kptiprof":
                yield list(takewhile(lambda each: each.strip("|&;<>()"), words[at + 1 :]))
            elif "kptiprof " in word:
                yield from commands_in(word)


def blocks_of(page, language="|sh|console"):
    fenced = (block.strip("`").partition("\n") for block in CODE_BLOCK.findall(page.read_text()))
    return [text for tag, _, text in fenced if re.fullmatch(language, tag)]


def needs_other_machines(argv):
    """A cluster, a file system's benchmark, a server's capture, a guest or a reboot."""
    match argv[0]:
        case "record":
            return "kptiprof-workload" not in argv
        case "sweep":
            return "--show" not in argv
        case "install-collector":
            return "--kit" not in argv
        case "import":
            return "oss1.json" in argv
    return argv[0] == "merge"


def traces_this_machine(argv):
    """tests/live/test_manual.py runs these."""
    attaches = argv[0] in ("record", "doctor", "probes") and "--emit" not in argv
    return attaches and not needs_other_machines(argv)


def examples(wanted, pages=(ROOT / "README.md", *DOCS)):
    """The code blocks that are wanted, as parameters of a test."""
    return [
        pytest.param(block, id=f"{page.relative_to(ROOT)}-{number}")
        for page in pages
        for number, block in enumerate(blocks_of(page), 1)
        if wanted(block)
    ]


def is_transcript(block):
    return block.startswith("$ ")


def reading_commands(block):
    return [
        a for a in commands_in(block) if not (needs_other_machines(a) or traces_this_machine(a))
    ]


def texts():
    """Logs, profiles and hosts, under the names that the manual gives them."""
    yield "load.log", "done: 48210 requests, 1.24 ms each\n"
    for year, side, meltdown in (
        (2017, "before", "Vulnerable"),
        (2018, "after", "Mitigation; PTI"),
    ):
        yield f"lscpu-{year}.txt", f"Architecture: x86_64\nVulnerability Meltdown: {meltdown}\n"
        for day in range(1, 5):
            log = IOR.replace("Jan  8", f"Jan  {day}").replace("2018", str(year))
            yield f"ior-{year}-{day}.out", log
            yield f"nightly/{year}-{day}.out", log
            yield f"{side}/{day}.out", re.sub(r"(nodes +: )2", rf"\g<1>{2 + day % 2 * 2}", log)
            yield f"{side}-{day}.folded", f"ior;write;vfs_write_[k] {year + day}\n"


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Moves into a folder that holds every file that the manual reads."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    Path("examples").symlink_to(EXAMPLES)
    for name, source in COPIES.items():
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, name)
    for name, text in texts():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def test_commands_are_found_however_a_shell_would_reach_them():
    script = """sudo kptiprof state \\
        --json | jq . # kptiprof would say more
    sbatch --wrap 'kptiprof record -- srun ior' && eval "$(kptiprof completion bash)"
    kptiprof-workload stat; pip install kptiprof-1.whl"""
    assert list(commands_in(script)) == [
        ["state", "--json"],
        ["record", "--", "srun", "ior"],
        ["completion", "bash"],
    ]


@pytest.mark.parametrize("block", examples(lambda block: any(commands_in(block))))
def test_every_command_parses(block):
    context = click.Context(kptiprof)
    for name, *arguments in commands_in(block):
        kptiprof.get_command(context, name).make_context(name, arguments, parent=context)


@pytest.mark.parametrize("block", examples(lambda b: reading_commands(b) and not is_transcript(b)))
def test_every_reading_command_runs(cli, scratch, block):
    for argv in reading_commands(block):
        for option, value in pairwise(argv):
            if option == "-o":
                Path(value).unlink(missing_ok=True)
        outcome = cli(*(name for word in argv for name in sorted(glob.glob(word)) or [word]))
        assert outcome.status == 0, (argv, outcome.err)


@pytest.mark.parametrize("block", examples(is_transcript, PAGES))
def test_pasted_output_is_todays(cli, scratch, block):
    for recording in (EXAMPLES / "lustre").glob("*.kprof"):
        Path(recording.name).symlink_to(recording)
    for command, lines in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
        program, *arguments = shlex.split(command)
        if program == "cat":
            Path(*arguments).write_text(lines)
            continue
        assert program == "kptiprof"
        outcome = cli(*arguments)
        assert outcome.status == 0, outcome.err
        printed = " ".join(outcome.out.split())
        wanted = (" ".join(line.strip("\u2500\u2588").split()) for line in lines.splitlines())
        assert [line for line in wanted if line != "..." and line not in printed] == []


def test_the_python_example_runs(scratch):
    (script,) = blocks_of(ROOT / "docs/api.md", "python")
    exec(script, {})


def test_the_example_probe_pack_is_read(cli, scratch):
    (pack,) = blocks_of(ROOT / "docs/probe-packs.md", "toml")
    Path("ceph.toml").write_text(pack)
    assert "ceph_read_iter" in cli("probes", "ceph.toml", "--emit", "bpftrace").out
