"""Probe packs."""

from pathlib import Path

from kptiprof.probes.catalog import Catalog, PackError
from kptiprof.probes.pack_files import _apply, _parse
from tests.fuzz.target import Target

PACK = """threads = [{ name = "T", roles = ["r"], patterns = ["t*"] }]
[roles]
r = { tier = "client", filesystems = ["f"] }
[layers]
l = { modules = ["m"], prefixes = ["m:p_"] }
[[points]]
layer = "l"
module = "m"
roles = ["r"]
functions = ["f"]
"""


def pack(data):
    packs, path = {}, Path("site.toml")
    _apply(packs, _parse(data.decode(errors="replace"), path), path)
    Catalog(packs.values(), [])


WORDS = ["extends", "waits", "rpcs", "set", "optional", "true", "[", "]", "*", "1979-05-27"]
TARGETS = [Target("toml", pack, [PACK], WORDS, 500, refusals=(PackError,))]
