"""Shows a sweep's folder, whether it has one workload or several."""

from functools import partial
from pathlib import Path

from kptiprof.analysis.render.documents.sweep import sweep_document, workloads_document
from kptiprof.analysis.render.documents.tables import sweep_tables, workloads_tables
from kptiprof.analysis.render.views.sweep import sweep_view
from kptiprof.analysis.render.views.workloads import workloads_view
from kptiprof.analysis.results.sweep.costs import load_sweep
from kptiprof.analysis.results.sweep.workloads import load_workloads
from kptiprof.cli.exports import Exports
from kptiprof.cli.redaction import make_redactor
from kptiprof.tracer.recording.sweep_folder import read_sweep

EXIT_INEFFECTIVE = 3


def show_sweep(folder: Path, exports: Exports, redact: bool) -> int:
    redactor = make_redactor() if redact else None
    if read_sweep(folder).workloads:
        all_of = load_workloads(folder, redactor)
        exports.deliver(
            workloads_view(all_of), partial(workloads_document, all_of), workloads_tables
        )
        result = all_of.first
    else:
        result = load_sweep(folder, redactor)
        exports.deliver(sweep_view(result), partial(sweep_document, result), sweep_tables)
    return EXIT_INEFFECTIVE if result.ineffective else 0
