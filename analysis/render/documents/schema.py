"""Prints the JSON Schema of all the documents, as schema/kptiprof.schema.json holds it."""

import json

import msgspec

from kptiprof.analysis.render.documents import diff, host, report, sweep, trend

DOCUMENTS = (
    *(diff.DiffDocument, diff.StudyDocument, diff.ProfileDiffDocument, diff.MeansDocument),
    *(report.ReportDocument, report.ProfileDocument),
    *(sweep.SweepDocument, sweep.WorkloadsDocument, sweep.EstimateDocument),
    *(trend.DatesDocument, trend.ScaleDocument),
    *(host.StateDocument, host.DoctorDocument, host.ProbesDocument),
    *(host.LogsDocument, host.ProfilesDocument, host.BpftraceDocument, host.PackedDocument),
)


def schema_text() -> str:
    documents, types = msgspec.json.schema_components(DOCUMENTS)
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "What kptiprof prints with --json",
        "anyOf": documents,
        "$defs": dict(sorted(types.items())),
    }
    return json.dumps(schema, indent=1) + "\n"


if __name__ == "__main__":
    print(schema_text(), end="")
