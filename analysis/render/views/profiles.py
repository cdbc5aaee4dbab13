"""An imported profile, or the change between two."""

from operator import attrgetter

from kptiprof.analysis.ledger.profiles import Weights
from kptiprof.analysis.render import charts
from kptiprof.analysis.render.blocks import (
    Block,
    CallPath,
    Heading,
    Paragraph,
    Table,
    View,
    picture,
)
from kptiprof.analysis.render.prose.caveats import profile_notes
from kptiprof.analysis.render.prose.results import profile_comparison_notes
from kptiprof.analysis.render.scales import Scale
from kptiprof.analysis.render.views.breakdowns import BREAKDOWNS, BY_FUNCTION, BY_PATH
from kptiprof.analysis.render.views.diff import answer_blocks
from kptiprof.analysis.render.views.functions import function_tables
from kptiprof.analysis.render.views.parts import (
    DELTA_TITLES,
    changes_table,
    describe_runs,
    side_name,
)
from kptiprof.analysis.results.functions import profile_functions
from kptiprof.analysis.results.profiles import ProfileComparison, ProfileOverview
from kptiprof.analysis.text import amount


def _weights(own: Weights) -> Scale:
    unit = own.sampling.unit
    return Scale(lambda weight, signed: amount(weight, unit * (unit == "ns"), signed))


def profile_view(overview: ProfileOverview, rows: int) -> View:
    own, scale = overview.weights, _weights(overview.weights)

    def cells(weight: float) -> list[str]:
        return [scale(weight), f"{weight / overview.total:.0%}"]

    buckets, paths = (
        Table("bucket", ">total", ">share"),
        Table(">total", ">share", "bucket", "path"),
    )
    for bucket in overview.buckets:
        buckets.add(bucket.name, *cells(bucket.ns))
    buckets.add("all", *cells(overview.total), style="bold")
    for path in overview.paths[:rows]:
        paths.add(*cells(path.ns), path.bucket, CallPath(path.frames))
    return View(
        f"kptiprof profile: {own.side.name}",
        [Paragraph(f"{side_name(own.side)}: {describe_runs(own.side)}")],
        {
            "Tables": [
                Heading(f"Per profile: {own.sampling}"),
                buckets,
                Heading("Call paths"),
                paths,
            ],
            "Flame graph": [picture(lambda: charts.flames.imported_flame(own))],
        },
        profile_notes(own),
    )


def profile_diff_view(result: ProfileComparison, rows: int | None, by: str = BY_PATH) -> View:
    rows = rows or BREAKDOWNS[by].rows
    base, new, ledger, scale = result.base, result.new, result.ledger, _weights(result.base)
    buckets, paths = Table("bucket", *DELTA_TITLES), Table(*DELTA_TITLES[2:], "bucket", "path")
    for bucket in ledger.buckets:
        buckets.add(bucket.name, *scale.cells(bucket))
    buckets.add("all but idle", *scale.cells(ledger), style="bold")
    for path in filter(attrgetter("extra"), ledger.paths[:rows]):
        paths.add(*scale.extra(path), path.bucket, CallPath(path.frames))
    tables: list[Block] = [
        changes_table(result.state_changes),
        Heading(f"Per profile: {base.sampling}"),
        buckets,
    ]
    if by == BY_FUNCTION:
        functions, unit = profile_functions(base, new), f"{base.sampling.unit} per profile"
        tables += function_tables(functions, scale, unit, ledger.size, rows)
    elif paths.rows:
        tables += [Heading("Call paths that changed most"), paths]
    return View(
        f"kptiprof profile: {base.side.name} → {new.side.name}",
        answer_blocks(result.verdict, base.side, new.side),
        {
            "Tables": tables,
            "Flame graph": [picture(lambda: charts.flames.imported_flame(base, new))],
        },
        profile_comparison_notes(result),
    )
