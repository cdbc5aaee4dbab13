"""`kptiprof estimate`: what the mitigations cost, for a site that cannot turn them off."""

from pathlib import Path

import click

from kptiprof.analysis.render.documents.sweep import estimate_document
from kptiprof.analysis.render.formats.terminal import print_view
from kptiprof.analysis.render.views.estimate import estimate_view
from kptiprof.analysis.results.estimate.bounds import estimate_cost
from kptiprof.analysis.results.estimate.prediction import predict
from kptiprof.analysis.results.sweep.costs import load_sweep
from kptiprof.analysis.runs.sides import load_side
from kptiprof.cli.output import json_option, print_json


@click.command()
@click.argument("file", type=Path)
@click.option(
    "--sweep", type=Path, metavar="DIR", help="Predict the cost from a like machine's sweep."
)
@json_option
def command(file: Path, sweep: Path | None, as_json: bool) -> None:
    """Give a lower and an upper bound on what the mitigations cost the workload in FILE.

    FILE is a recording made with the mitigations on, or a folder of them.

    \b
    Example:
      kptiprof record --repeat 5 -o job.kprof -- mpirun mdtest -n 10000
      kptiprof estimate job.kprof
    """
    estimate = estimate_cost(load_side(file))
    prediction = predict(estimate, load_sweep(sweep)) if sweep else None
    if as_json:
        print_json(estimate_document(estimate, prediction))
    else:
        print_view(estimate_view(estimate, prediction))
