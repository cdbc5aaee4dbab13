"""Splits one run's time in thunks among the call sites, in the workload and in other threads."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from kptiprof.analysis.cluster.accounts import has_tiers, prepared
from kptiprof.analysis.cluster.cpu import node_kinds
from kptiprof.analysis.ledger.account import Account, ThreadGroup
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.sums import ByNode, Sums, grouped, run_table, slices_of
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.chains import Positions
from kptiprof.analysis.stacks.places import BYSTANDERS, WORKLOAD, places_of

CALL, JUMP, RETURN = "call", "jump", "return"
WORKING = ThreadGroup(WORKLOAD)
_SITE_COLUMNS = "group host syscall stack kind function module offset target target_module"


class ThunkSite(NamedTuple):
    """A recording with no table `thunks` tells only the first three. An `offset` of 0 is none."""

    kind: str
    symbol: str
    module: str
    offset: int = 0
    build: str = ""
    target: str = ""
    target_module: str = ""


@dataclass
class GroupThunks:
    """Per unit of work: a mean for the `WORKING` threads, and a sum for any others."""

    cpu_ns: float
    ns_per_sample: float = 0.0
    samples: dict[ThunkSite, float] = field(default_factory=dict)


def thunk_sites(workload: WorkloadAccount) -> dict[ThreadGroup, GroupThunks]:
    """The ledger gives each group's time in thunks; the samples only split that."""
    accounts = _accounts(workload)
    found = {
        group: GroupThunks(account.bucket_ns(*frames.ON_CPU) / work)
        for group, (account, work) in accounts.items()
    }
    if not any(account.bucket_ns(frames.THUNKS) for account, _ in accounts.values()):
        return found
    reader = _Reader(workload, list(accounts))
    by_caller, by_site = reader.by_caller(), reader.by_site()
    for at, (group, (account, work)) in enumerate(accounts.items()):
        if not (sampled := sum(by_caller[at].values())):
            continue
        callers = {site: count for site, count in by_caller[at].items() if site.kind}
        # Those that kept their site stand in for any that lost it.
        sites = by_site[at] or callers
        factor = sum(callers.values()) / (sum(sites.values()) or 1.0)
        found[group].ns_per_sample = account.bucket_ns(frames.THUNKS) / work / sampled
        found[group].samples = {
            site: count * factor for site, count in sites.items() if not _is_of_probe(site)
        }
    return found


def _is_of_probe(site: ThunkSite) -> bool:
    """The way into a probe and out of it, which the stack alone does not show."""
    return frames.classify_kernel((site.target,))[0] in frames.PROBES


def _accounts(workload: WorkloadAccount) -> dict[ThreadGroup, tuple[Account, float]]:
    """Each with the units of work that it covers."""
    accounts: dict[ThreadGroup, tuple[Account, float]] = {WORKING: (workload, 1.0)}
    if has_tiers(workload):
        slices, cpu, _, _ = prepared(workload)
        for group, account in cpu.within(slices.shares(workload.span)).items():
            if not (group.is_workload or (group.name in BYSTANDERS and workload.concurrency)):
                accounts[group] = account, workload.span.work
    return accounts


class _Reader:
    def __init__(self, workload: WorkloadAccount, groups: list[ThreadGroup]) -> None:
        self._record, self._stacks = workload.record, workload.stacks
        self._slices = slices_of(self._record)
        self._shares = self._slices.shares(workload.span)
        threads = self._record.pool.threads
        places, on = places_of(self._record.recording), node_kinds(self._record)
        numbers = {group: at for at, group in enumerate(groups)}

        def number_of(node: int, kind: str, name: str) -> int:
            role, tier = places.role(kind, name)
            return numbers.get(ThreadGroup(role, tier or "", False, on.get(node, "")), -1)

        kind_of, kinds = grouped(threads, ["node", "kind", "name"])
        own = np.array([number_of(*each) for each in kinds], int)[kind_of]
        working = workload.threads.index[workload.threads["working"].to_numpy()]
        is_working = threads["thread"].isin(working) & (threads["node"] == self._record.pool.home)
        self._groups = np.append(np.where(is_working, numbers[WORKING], own), -1)
        self._threads = ByNode(threads, "thread")

    def _groups_of(self, rows: pd.DataFrame) -> Positions:
        return self._groups[self._threads.positions(rows)]

    def _counts(self, syscall: str, stack: int) -> bool:
        """The probes' own indirect calls do not."""
        return self._stacks.sampled(syscall, stack)[0] == frames.THUNKS

    def by_caller(self) -> dict[int, dict[ThunkSite, float]]:
        """From the stacks, by group. Call depth tracking of direct calls has no `kind`."""
        every, table = self._record.pool.samples, self._stacks.table
        in_thunk = table.chains.by_name(frames.is_thunk)[table.chains.leaves]
        samples = every.with_stacks(np.where(in_thunk[table.rows(every.stacks)], every.stacks, 0))
        weights = self._shares[self._slices.positions(every.cells)]
        found: dict[int, dict[ThunkSite, float]] = defaultdict(lambda: defaultdict(float))
        for group, site, stack, count in samples.sums_by_site(
            self._groups_of(every.cells), weights
        ):
            if stack and self._counts(site[0], stack):
                names = table[stack]
                caller = next((n for n in names[::-1] if not frames.is_thunk(n)), frames.UNKNOWN)
                module = table.modules.get(caller, "")
                found[group][ThunkSite(_kind_of(names[-1]), caller, module)] += count
        return found

    def by_site(self) -> dict[int, dict[ThunkSite, float]]:
        found: dict[int, dict[ThunkSite, float]] = defaultdict(lambda: defaultdict(float))
        rows = run_table(self._record, "thunks")
        if not len(rows):
            return found
        builds = {capture.node: capture.builds for capture in self._record.run.captures}
        sums = Sums(rows.assign(group=self._groups_of(rows)), _SITE_COLUMNS, "count", self._slices)
        for each in sums.within(self._shares):
            if (
                each.count
                and each.kind in (CALL, JUMP, RETURN)
                and self._counts(each.syscall, each.stack)
            ):
                build = builds.get(each.host, {}).get(each.module, "")
                place = each.kind, each.function, each.module, each.offset, build
                site = ThunkSite(*place, frames.plain_name(each.target), each.target_module)
                found[each.group][site] += each.count
        return found


def _kind_of(thunk: str) -> str:
    if thunk.startswith("__pfx_"):
        return ""
    return CALL if "indirect" in thunk or "retpoline" in thunk else RETURN
