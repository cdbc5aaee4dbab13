"""Checks JSON documents against the published schema."""

import json
from functools import cache

from jsonschema import Draft202012Validator

from tests.support import ROOT

SCHEMA = ROOT / "schema/kptiprof.schema.json"


@cache
def _validators():
    schema = json.loads(SCHEMA.read_text())
    found = []
    for choice in schema["anyOf"]:
        keys = set(schema["$defs"][choice["$ref"].rpartition("/")[2]]["required"])
        found.append((keys, Draft202012Validator({**choice, "$defs": schema["$defs"]})))
    return found


def checked(text):
    """Only the kinds with the same keys are tried, which is quick and gives a clear failure."""
    document = json.loads(text)
    kinds = [validator for keys, validator in _validators() if keys == set(document)]
    assert kinds, f"the schema has no document with the keys {sorted(document)}"
    if not any(kind.is_valid(document) for kind in kinds):
        kinds[0].validate(document)
    return document
