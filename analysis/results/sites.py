"""One side's call sites in one phase, worked out only when they are asked for."""

from functools import cached_property

from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.results.call_sites import CallSite, call_sites_in
from kptiprof.analysis.results.indirect_calls import IndirectCalls, indirect_calls_in
from kptiprof.analysis.results.overview import Overview, phase_accounts
from kptiprof.analysis.runs.spans import RUN_UNIT, WHOLE_RUN


class SiteOverview:
    """For a name that no phase has, that of the whole run."""

    def __init__(self, overview: Overview, phase: str = WHOLE_RUN) -> None:
        self._overview = overview
        self._split = next((each for each in overview.splits if each.name == phase), None)
        self.phase = phase if self._split else WHOLE_RUN
        self.unit = next((p.unit for p in overview.phases if p.name == self.phase), RUN_UNIT)

    @cached_property
    def _accounts(self) -> list[WorkloadAccount]:
        return phase_accounts(self._split) if self._split else self._overview.accounts

    @cached_property
    def call_sites(self) -> list[CallSite] | None:
        return call_sites_in(self._accounts)

    @cached_property
    def indirect_calls(self) -> IndirectCalls:
        return indirect_calls_in(self._accounts, self._overview.side.debuginfo)
