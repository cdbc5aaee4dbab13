"""Whatever text a recording holds stays text, in every output."""

import csv
import io
import json
import re
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.mutations import members_of, parquet, write_members
from tests.support import ROOT

MARKUP = '" \'><x y="[/b];=1|\x1b[2J]]>'
# With other text in these, a recording is refused or has nothing left to draw.
KEYWORDS = {"format", "source", "scope", "kind", "place", "side", "protocol", "when", "roles"}


def marked(value, key=""):
    if key in KEYWORDS:
        return value
    if isinstance(value, dict):
        return {name: marked(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [marked(each) for each in value]
    return value + MARKUP if value and isinstance(value, str) else value


def mark_all_text(source, target):
    members = members_of(source)
    for name, content in members.items():
        if name.endswith(".json"):
            members[name] = json.dumps(marked(json.loads(content)))
        elif name.endswith(".parquet"):
            table = pq.read_table(io.BytesIO(content))
            members[name] = parquet(pa.table(marked(table.to_pydict()), table.schema))
    return write_members(target, members)


@pytest.fixture(params=["traced", "imported"])
def recording(request, cli, tmp_path):
    source = ROOT / "tests/data/lustre-pair-server-pti.kprof"
    if request.param == "imported":
        source = tmp_path / "imported.kprof"
        (folded := tmp_path / "stacks.folded").write_text("a;b 3\na;c 5\n")
        assert cli("import", folded, "-o", source).status == 0
    return mark_all_text(source, tmp_path / "marked.kprof")


def test_no_text_becomes_markup(cli, recording, tmp_path):
    def shown(*argv):
        outcome = cli(*argv)
        assert outcome.status == 0, outcome.err
        assert "\x1b" not in outcome.out + outcome.err
        return outcome.out

    for sides in ([recording], [recording, recording]):
        graph = ElementTree.fromstring(shown("flamegraph", *sides, "-o", "-"))
        assert "<x y=" in "".join(graph.itertext())
        assert not graph.findall(".//{*}x")

    page, table, markdown = (tmp_path / name for name in ("html", "csv", "md"))
    options = ["--html", page, "--csv", table, "--markdown", markdown]
    assert "[/b]" in shown("diff", recording, recording, *options)
    for text in (page.read_text(), markdown.read_text()):
        assert "&lt;x y=" in text
        assert not re.search("<x |\x1b", text)
    cells = (cell for row in csv.reader(table.open(), delimiter=";") for cell in row)
    assert not any(cell.startswith("=") for cell in cells)
