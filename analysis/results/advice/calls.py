"""Advice for the application: the same work in fewer syscalls."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.results.advice.model import FewerCalls
from kptiprof.analysis.results.advice.setback import Setback
from kptiprof.analysis.results.call_sites import CallSite, call_sites_in
from kptiprof.analysis.results.estimate.likely import Range
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Entry, Frames

LARGER_REQUESTS, FEWER_CALLS = "larger-requests", "fewer-calls"
_LARGER, _FEWER = 16, 2
# The largest request that is still to grow. It then reaches Lustre's usual stripe size.
_LARGEST_BYTES, _PAGE_BYTES = 64 * 1024, 4096
_TRANSFERS = re.compile(r"p?(read|write)(64|v|v2)?")
# These change nothing, so a program can keep their answers.
_QUESTIONS = re.compile(
    r"(new)?[fl]?stat(at|x|fs)?(64)?|f?access(at2?)?|readlink(at)?|[fl]?(get|list)xattr|lseek|uname"
    r"|get(p?pid|tid|e?[ug]id|cwd|rusage|timeofday)"
)
_COPYING = re.compile(
    r"_*(raw_)?copy_(user|mc)\w*|rep_(movs|stos)\w*|_*mem(cpy|move|set)\w*|clear_page\w*"
    r"|__arch_copy\w+|_copy_(to|from)_iter|copy_page_\w+_atomic|copy(in|out)|\w*(crc32|csum)\w*"
)
_NEW_PAGE = re.compile(r"alloc.*(page|folio)|(page|folio).*alloc|charge|add_to_page|add_folio|lru")
_EACH_PAGE = re.compile(r"page|folio|write_(begin|end)|xas_|fault_in|iov_iter|dirty|perform_write")
# A syscall that has less of the time where the loss went had little part in it.
_LEAST_PART = 0.15
# What the model may be off by: all in all, and in the code that it takes to run once a call.
_MODEL, _ONCE_A_CALL = Range(0.9, 1.1), 0.6
# The program's own work for each call is not known. At most this much of the call's is assumed.
_WRAPPER = 0.25


class _Paid(Enum):
    CROSSING = auto()
    CALL = auto()
    PAGE = auto()  # that a request touches
    BYTE = auto()
    WAIT = auto()
    PEER = auto()  # waiting for another thread


class _Caller(NamedTuple):
    """Some of a syscall's calls: those of one site, or all where the sites were not recorded."""

    frames: Frames
    request_bytes: float | None
    calls: float = 1.0  # its share of them
    pages: float = 1.0  # and of the pages that they touch


def call_advice(setback: Setback) -> Iterator[FewerCalls]:
    sites = call_sites_in(setback.accounts) or []
    for name in _paying_syscalls(setback):
        own = [site for site in sites if site.syscall == name]
        callers = _callers(own) or [_Caller((), _request_bytes(setback, name))]
        yield from filter(None, (_advice(setback, name, caller) for caller in callers))


def _callers(sites: Sequence[CallSite]) -> list[_Caller]:
    pages = [site.share * max(site.size.size / _PAGE_BYTES, 1.0) for site in sites]
    return [
        _Caller(site.frames, site.size.size or None, site.share, touched / sum(pages))
        for site, touched in zip(sites, pages, strict=True)
        if site.share >= _LEAST_PART
    ]


def _advice(setback: Setback, name: str, caller: _Caller) -> FewerCalls | None:
    size = caller.request_bytes if _TRANSFERS.fullmatch(name) else None
    if _QUESTIONS.fullmatch(name):
        kind, factor = FEWER_CALLS, _FEWER
        saved = [dict.fromkeys(set(_Paid) - {_Paid.PEER}, 1 - 1 / factor)] * 3
    elif size and size <= _LARGEST_BYTES and not _talks_to_peers(setback, name):
        kind, factor, saved = LARGER_REQUESTS, _LARGER, _saved_by_larger(size)
    else:
        return None
    parts = {paid: caller.pages if paid is _Paid.PAGE else caller.calls for paid in _Paid}
    (_, low), (ns, _), (_, high) = (
        _saving(setback, name, {paid: share * parts[paid] for paid, share in shares.items()})
        for shares in saved
    )
    user_ns = setback.mean(lambda account: account.bucket_ns(frames.USER))[0]
    wrapper_ns = min(user_ns * (1 - 1 / factor), _WRAPPER * high.high)
    ends = Range(low.low * _MODEL.low, high.high * _MODEL.high + wrapper_ns)
    return FewerCalls(
        kind=kind,
        gain=setback.gain(ns, ends),
        side=setback.slower,
        syscall=name,
        frames=caller.frames,
        factor=factor,
        request_bytes=size,
    )


def _paying_syscalls(setback: Setback) -> list[str]:
    """Those that hold much of the slower side's time in the places where the loss went."""
    if not (matrix := setback.phase.matrix):
        return []
    location = setback.verdict.location
    places = set(location.established if location else ()) & set(frames.MITIGATED)
    times = matrix.new_mean if setback.sign > 0 else matrix.base_mean
    held: Counter[str] = Counter()
    for (bucket, path), ns in zip(matrix.entries, times.tolist(), strict=True):
        if bucket in (places or frames.ON_CPU):
            held.update({"".join(path[1:2]): ns})
    is_made = setback.accounts[0].syscalls.get
    return [name for name, ns in held.items() if ns >= _LEAST_PART * held.total() and is_made(name)]


def _request_bytes(setback: Setback, name: str) -> float | None:
    """None where the recording has no sizes."""
    moved = calls = 0.0
    for account in setback.accounts:
        rows = account.span.rows("syscalls")
        rows = rows[(rows["name"] == name).to_numpy()]
        moved += float(rows["bytes"] @ rows["share"])
        calls += float((rows["count"] - rows["errors"]) @ rows["share"])
    return moved / calls if moved and calls > 0 else None


def _talks_to_peers(setback: Setback, name: str) -> bool:
    """On a pipe or a socket, the size of a message is part of a protocol."""
    times: Counter[bool] = Counter()
    for (_, path), ns in setback.accounts[0].entries.items():
        if path[1:2] == (name,):
            is_socket = any(frame.startswith("sock_") for frame in path[2:])
            times.update({is_socket or frames.is_peer_wait(frames.WAIT, path): ns})
    return times[True] > _LEAST_PART * times.total()


def _saved_by_larger(size: float) -> list[dict[_Paid, float]]:
    """The share of each kind of time that goes: at least, most likely and at most."""
    calls = 1 - 1 / _LARGER
    pages = max(min(calls, 1 - size / _PAGE_BYTES), 0.0)
    likely = {_Paid.CROSSING: calls, _Paid.CALL: calls, _Paid.PAGE: pages}
    least = {kind: share * _ONCE_A_CALL for kind, share in likely.items()} | {_Paid.CROSSING: calls}
    return [least, likely, likely | dict.fromkeys((_Paid.PAGE, _Paid.WAIT), calls)]


def _saving(setback: Setback, name: str, shares: dict[_Paid, float]) -> tuple[float, Range]:
    stretch = setback.phase.matrix.stretch if setback.phase.matrix else 1.0

    def saved_ns(account: WorkloadAccount) -> float:
        own = ((e, ns) for e, ns in account.entries.items() if e[1][1:2] == (name,))
        # Sleeping holds no other thread up.
        return sum(
            ns * shares.get(_paid(e), 0.0) / (stretch if e[0] == frames.WAIT else 1)
            for e, ns in own
        )

    return setback.mean(saved_ns)


@lru_cache(maxsize=1 << 16)
def _paid(entry: Entry) -> _Paid:
    bucket, below = entry[0], entry[1][2:]
    if bucket == frames.WAIT:
        return _Paid.PEER if frames.is_peer_wait(*entry) else _Paid.WAIT
    if bucket == frames.ENTRY_EXIT:
        return _Paid.CROSSING
    is_copy = bucket != frames.THUNKS and any(map(_COPYING.fullmatch, below[-1:]))
    if is_copy or bucket == frames.FAULTS or any(map(_NEW_PAGE.search, below)):
        return _Paid.BYTE
    return _Paid.PAGE if any(map(_EACH_PAGE.search, below)) else _Paid.CALL
