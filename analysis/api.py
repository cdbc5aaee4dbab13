"""kptiprof's public Python API: the tables of `report` and `diff` as pandas DataFrames.

    from kptiprof.analysis import api

    result = api.diff("before.kprof", "after.kprof")
    print(result.verdict)
    print(result["ledger"])

Only the names in this module are stable. docs/api.md lists the tables.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from kptiprof.analysis.ledger.profiles import is_profile
from kptiprof.analysis.render.documents.diff import (
    diff_document,
    profile_diff_document,
    study_document,
)
from kptiprof.analysis.render.documents.report import profile_document, report_document
from kptiprof.analysis.render.documents.tables import (
    diff_tables,
    profile_tables,
    report_tables,
    study_tables,
)
from kptiprof.analysis.render.formats.csv import ExportTable
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.results.profiles import compare_profiles, survey_profile
from kptiprof.analysis.results.study import compare_configurations
from kptiprof.analysis.runs.sides import load_side
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.archive import read_recording
from kptiprof.tracer.recording.tables import SCHEMAS

__all__ = ["Diff", "KptiprofError", "Tables", "diff", "raw_tables", "report"]

PathLike = str | os.PathLike[str]


class Tables(Mapping[str, pd.DataFrame]):
    """DataFrames by name, also reachable as attributes, and the caveats that go with them."""

    def __init__(self, tables: list[ExportTable], notes: list[str]) -> None:
        self.notes = notes
        self._frames = {
            table.title: pd.DataFrame(table.rows, columns=table.columns) for table in tables
        }

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._frames[name]

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name.startswith("_") or name not in self._frames:
            raise AttributeError(name)
        return self._frames[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._frames)

    def __len__(self) -> int:
        return len(self._frames)


class Diff(Tables):
    def __init__(self, tables: list[ExportTable], notes: list[str], verdict: str) -> None:
        super().__init__(tables, notes)
        self.verdict = verdict


def report(path: PathLike) -> Tables:
    """The tables of `kptiprof report`, for a recording or a folder of them."""
    side = load_side(Path(path))
    if is_profile(side):
        profile = profile_document(survey_profile(side))
        return Tables(profile_tables(profile), profile.notes)
    document = report_document(survey(side))
    return Tables(report_tables(document), document.notes)


def diff(base: PathLike, new: PathLike) -> Diff:
    """The verdict and tables of `kptiprof diff`. Each side is a recording or a folder of them."""
    sides = load_side(Path(base)), load_side(Path(new))
    if any(map(is_profile, sides)):
        profiles = profile_diff_document(compare_profiles(*sides))
        return Diff(profile_tables(profiles), profiles.notes, profiles.verdict.text)
    if study := compare_configurations(*sides):
        joint = study_document(study)
        return Diff(study_tables(study, joint), joint.notes, joint.verdict.text)
    document = diff_document(compare(*sides))
    return Diff(diff_tables(document), document.notes, document.verdict.text)


def raw_tables(path: PathLike) -> dict[str, pd.DataFrame]:
    """A recording's own tables, uninterpreted. docs/format.md describes them."""
    recording = read_recording(Path(path))
    return {name: recording.table(name).to_pandas() for name in SCHEMAS}
