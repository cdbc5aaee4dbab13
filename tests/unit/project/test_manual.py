"""The manual's links lead somewhere, its options exist, and its pasted output is today's."""

import re
import shlex

import click
import pytest

from kptiprof.cli.main import COMMANDS, kptiprof
from tests.support import ROOT

PAGES = [
    ROOT / "README.md",
    *(page for folder in ("docs", "examples", "tests") for page in (ROOT / folder).rglob("*.md")),
]
CODE_BLOCK = re.compile(r"^```.*?^```", re.M | re.S)
CODE = re.compile(r"`([^`]+)`")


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
    assert len(links) > 100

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
    example = re.compile(rf"(?:^|kptiprof )({'|'.join(COMMANDS)}) ([^`\n]*)")
    used = [
        (name, word)
        for text in texts
        for name, rest in example.findall(text.replace("\\\n", ""))
        for word in re.findall(r"(?<= )--?[a-z][\w-]*", re.split(r" -- | \| ", f" {rest}")[0])
    ]
    assert len(used) > 100
    known = {
        (name, option)
        for name, command in commands.items()
        for parameter in command.get_params(context)
        for option in parameter.opts + parameter.secondary_opts
    }
    assert set(used) - known == set()


@pytest.mark.parametrize("name", ["README.md", "examples/lustre/README.md"])
def test_pasted_output_is_todays(cli, monkeypatch, name):
    page = ROOT / name
    monkeypatch.chdir(page.parent)
    monkeypatch.setenv("COLUMNS", "100")
    pasted = re.findall(r"^\$ kptiprof (diff .*?)\n(.*?)^```", page.read_text(), re.M | re.S)
    assert pasted
    for command, lines in pasted:
        printed = " ".join(cli(*shlex.split(command)).out.split())
        wanted = (" ".join(line.strip("\u2500\u2588").split()) for line in lines.splitlines())
        assert [line for line in wanted if line != "..." and line not in printed] == []
