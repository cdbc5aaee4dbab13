"""Finds the one or two places in a ledger that took most of the change."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from kptiprof.analysis.ledger.findings import Finding, whole_bucket
from kptiprof.analysis.ledger.ledger import BucketDelta, Ledger
from kptiprof.analysis.ledger.paths import PathDelta
from kptiprof.analysis.ledger.wakers import follow
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.state.mechanisms import DIFFUSE

MOST = 0.6
_NEARLY_ALL_EVEN = 0.8
_SECOND_PLACE = 0.25
_OVERSTATED = 1.1
_QUEUEING = 1.5  # threads for each CPU
# A profile's bucket is a finding when its share of the change passes its own share by this.
_BEYOND_EVEN = 0.15


class Doubt(Enum):
    ONLY_LAUNCHER = auto()
    NOT_IN_WALL_TIME = auto()
    ALL_NOISE = auto()
    UNEXPLAINED = auto()  # the traced runs do not match the plain ones
    LIKE_THE_REST = auto()  # a profile's bucket grew only in step with the others
    NO_ADDRESSES = auto()  # a profile may show the way out of the kernel as user code


@dataclass(frozen=True)
class Place:
    name: str  # a bucket, or "diffuse"
    ns: float
    share: float = 0.0
    # At most one of these tells more of a bucket.
    more_syscalls_pct: float | None = None
    ns_per_syscall: float | None = None
    path: PathDelta | None = None


@dataclass(frozen=True)
class Location:
    ledger: Ledger
    places: list[Place] = field(default_factory=list)
    doubt: Doubt | None = None
    of_cpu_time: bool = False  # the threads take turns, so the shares leave out their waiting
    is_relative: bool = False  # made of the findings alone
    is_overstated: bool = False  # the places come to more than was measured
    is_crowded: bool = False  # only the traced runs waited for a CPU; the shares leave that out
    shares: dict[str, float] = field(default_factory=dict)  # of every place, not only those shown
    stands_in_for: str | None = None  # a phase that has no ledger of its own

    @property
    def established(self) -> list[str]:
        return [] if self.doubt else [place.name for place in self.places]


def locate(ledger: Ledger, sign: int) -> Location:
    """`sign` is 1 for time that was lost, and -1 for time saved."""
    if ledger.only_launchers:
        return Location(ledger, doubt=Doubt.ONLY_LAUNCHER)
    if ledger.toward(sign) <= 0 or (ledger.name == WHOLE_RUN and ledger.significant is False):
        return locate_findings(ledger, sign) or Location(ledger, doubt=Doubt.NOT_IN_WALL_TIME)
    crowded_ns, whole_ns = _crowding_by_recorder(ledger, sign), abs(ledger.extra)
    buckets = [
        each for each in ledger.buckets if not (crowded_ns and each.name == frames.RUN_QUEUE)
    ]
    stretch = _stretch_of_findings(ledger, sign)
    if of_cpu_time := bool(stretch) or ledger.waiting_follows_cpu(sign):
        buckets = [bucket for bucket in buckets if bucket.name in frames.ON_CPU]
        cpu_ns = sum(max(bucket.toward(sign), 0.0) for bucket in buckets)
        whole_ns = whole_ns / stretch if stretch else cpu_ns
    places = _places(ledger, buckets, sign)
    if not places:
        return Location(ledger, doubt=Doubt.ALL_NOISE)
    found_ns = sum(place.ns for place in places)
    places = [replace(place, share=place.ns / max(whole_ns, found_ns)) for place in places]
    return Location(
        ledger,
        places[:1] + [place for place in places[1:2] if place.share >= _SECOND_PLACE],
        Doubt.UNEXPLAINED if _is_unexplained(ledger, crowded_ns) else None,
        of_cpu_time,
        is_crowded=bool(crowded_ns),
        is_overstated=found_ns > _OVERSTATED * whole_ns,
        shares={place.name: place.share for place in places},
    )


def _stretch_of_findings(ledger: Ledger, sign: int) -> float | None:
    """Where most of the loss is threads that queue for a CPU behind what was found."""
    found = [each for each in causes(ledger, sign) if each.stretch >= _QUEUEING]
    with_queue_ns = sum(each.toward(sign) * each.stretch for each in found)
    return found[0].stretch if with_queue_ns >= MOST * abs(ledger.extra) else None


def locate_among(ledger: Ledger, buckets: list[BucketDelta], sign: int) -> Location:
    """In these buckets alone, with shares of what they hold."""
    places = _places(ledger, buckets, sign)
    found_ns = sum(place.ns for place in places)
    whole_ns = max(found_ns, sum(each.toward(sign) for each in buckets))
    places = [replace(place, share=place.ns / whole_ns) for place in places]
    return Location(ledger, places, shares={place.name: place.share for place in places})


def causes(ledger: Ledger, sign: int) -> list[Finding]:
    """The findings in that direction. A wait for other threads counts only where it is all."""
    found = [finding for finding in ledger.findings if finding.toward(sign) > 0]
    own = [finding for finding in found if not finding.is_echo]
    return own if own or (ledger.diffuse and ledger.diffuse.beyond_noise(sign) > 0) else found


def causes_first(findings: Iterable[Finding]) -> list[Finding]:
    """Each with the waiting that it causes, and a wait after what it waits for."""
    ordered = []
    for each in findings:
        echo = replace(each, is_echo=True)
        ordered += [each.behind, echo] if each.behind else [each.resized(each.stretch)]
    return ordered


def unfound_place(location: Location) -> list[Finding]:
    """All of the waiting or of the faults, where that took the loss but no one part stands out.

    A lesser finding would otherwise lead. A wait is followed to its waker.
    """
    ledger, name = location.ledger, next(iter(location.established), "")
    is_found = any(each.bucket == name for each in ledger.findings)
    if is_found or name not in (frames.WAIT, frames.FAULTS) or not ledger.matrix:
        return []
    whole = whole_bucket(ledger.matrix, name, ledger.bucket(name), is_relative=False)
    if not whole.significant:
        return []
    if name == frames.FAULTS:
        return [whole]
    return [follow(replace(whole, stretch=1.0), ledger.matrix, speed=1.0)]


def findings_in(location: Location, sign: int, more: Iterable[Finding] = ()) -> list[Finding]:
    """For a measured change. Where that lies in a mitigation's own code, all of the bucket's
    change counts, since the rest of the run may have slowed only in its wake."""
    ledger, places = location.ledger, location.established
    found = [each for each in causes(ledger, sign) if not each.is_echo or each.bucket in places[:1]]
    found += more
    more_calls = {(each.name,) for each in ledger.counts if each.toward(sign) > 0}
    for bucket in (ledger.bucket(name) for name in places if name in frames.MITIGATED):
        own = [each for each in found if each.bucket == bucket.name]
        if bucket.name == frames.ENTRY_EXIT and own and own[0].frames[1:2] in more_calls:
            continue  # the other syscalls would only add their noise
        # Where samples slid from path to path, a bucket's own change proves nothing.
        is_sound = own or not ledger.only_moved
        if bucket.significant and is_sound and ledger.matrix and not location.is_relative:
            whole = whole_bucket(ledger.matrix, bucket.name, bucket, is_relative=bool(own))
            found = [whole, *(each for each in found if each not in own)]
    return causes_first(sorted(found, key=lambda f: (f.is_echo, -f.toward(sign) * f.stretch)))


def locate_findings(ledger: Ledger, sign: int) -> Location | None:
    """Where the wall time cannot say how much there is to explain."""
    by_bucket: dict[str, float] = defaultdict(float)
    for finding in causes(ledger, sign):
        by_bucket[finding.bucket] += finding.toward(sign)
    shares = {name: ns / sum(by_bucket.values()) for name, ns in by_bucket.items()}
    places = sorted((Place(n, by_bucket[n], s) for n, s in shares.items()), key=lambda p: -p.ns)
    shown = places[:1] + [place for place in places[1:2] if place.share >= _SECOND_PLACE]
    return Location(ledger, shown, is_relative=True, shares=shares) if places else None


def locate_in_profile(ledger: Ledger, sign: int, sees_exit: bool) -> Location:
    top = next((each for each in ledger.buckets if each.name in frames.ON_CPU), None)
    if top is None or top.beyond_noise(sign) <= 0:
        return Location(ledger, doubt=Doubt.ALL_NOISE)
    place, doubt = Place(top.name, top.toward(sign), min(top.extra / ledger.extra, 1.0)), None
    if place.share < top.base / (ledger.base or 1.0) + _BEYOND_EVEN:
        doubt = Doubt.LIKE_THE_REST
    elif top.name == frames.USER and not sees_exit:
        doubt = Doubt.NO_ADDRESSES
    return Location(ledger, [place], doubt, shares={place.name: place.share})


def _places(ledger: Ledger, buckets: list[BucketDelta], sign: int) -> list[Place]:
    """The leading one first. They do not overlap: an even change leaves a bucket its excess."""
    # The scheduler gives the change in CPU time exactly, and no part of it can be far larger.
    most_ns = 2 * sum(bucket.toward(sign) for bucket in buckets if bucket.name in frames.ON_CPU)
    found = [own for bucket in buckets if (own := _beyond_noise(ledger, bucket, sign, most_ns))]
    found.sort(key=lambda bucket: -bucket.toward(sign))
    diffuse = ledger.diffuse
    if not diffuse or diffuse.beyond_noise(sign) <= 0 or diffuse.toward(sign) > most_ns:
        # Noise in the machine's speed moves the big buckets most, so it must not decide the order.
        found.sort(key=lambda b: -min(b.toward(sign), (b.extra - b.even_ns) * sign))
        return [_in_bucket(ledger, bucket, bucket.extra, sign) for bucket in found]
    leading, even_ns = [], diffuse.extra
    if found and found[0].name in frames.MITIGATED and _stands_out(found[0]):
        first = found.pop(0)
        leading, even_ns = [_in_bucket(ledger, first, first.extra, sign)], even_ns - first.even_ns
    others = [Place(DIFFUSE, even_ns * sign)]
    others += [_in_bucket(ledger, b, b.extra - b.even_ns, sign) for b in found if _stands_out(b)]
    return leading + sorted(others, key=lambda place: -place.ns)


def _beyond_noise(
    ledger: Ledger, bucket: BucketDelta, sign: int, most_ns: float
) -> BucketDelta | None:
    """Its change, or where the machine's speed blurs that, the part that its findings hold."""
    has_moved = bucket.name in frames.CODE and (ledger.only_moved or bucket.toward(sign) > most_ns)
    if bucket.beyond_noise(sign) > 0 and not has_moved:
        return bucket
    found = sum(each.extra for each in causes(ledger, sign) if each.bucket == bucket.name)
    return replace(bucket, extra=found, ci=None, even_ns=0.0) if found else None


def _stands_out(bucket: BucketDelta) -> bool:
    return bucket.even_ns / bucket.extra < _NEARLY_ALL_EVEN


def _in_bucket(ledger: Ledger, bucket: BucketDelta, ns: float, sign: int) -> Place:
    place = Place(bucket.name, ns * sign)
    if bucket.name == frames.ENTRY_EXIT and ledger.crossing:
        counts, each = ledger.counts[0], ledger.crossing.entry_exit_ns
        more_calls = counts.beyond_noise() / (counts.base or math.inf)
        if abs(more_calls) > abs(each.extra / (each.base or 1)):
            return replace(place, more_syscalls_pct=100 * more_calls)
        return replace(place, ns_per_syscall=abs(each.extra))
    paths = [path for path in ledger.paths if path.bucket == bucket.name]
    top = max(paths, key=lambda path: path.beyond_noise(sign), default=None)
    if top and top.beyond_noise(sign) >= MOST * bucket.toward(sign) and len(top.frames) > 1:
        return replace(place, path=top)
    return place


def _crowding_by_recorder(ledger: Ledger, sign: int) -> float:
    """The change in `run-queue`, if the plain runs show that only the traced ones have it."""
    queue = next((each for each in ledger.buckets if each.name == frames.RUN_QUEUE), None)
    rest = ledger.unexplained
    if not (queue and rest and rest.significant):
        return 0.0
    is_large = queue.toward(sign) > MOST * abs(ledger.extra)
    return queue.extra if is_large and queue.toward(sign) <= rest.toward(-sign) else 0.0


def _is_unexplained(ledger: Ledger, crowded_ns: float) -> bool:
    rest = ledger.unexplained
    is_large = rest and abs(rest.extra + crowded_ns) > MOST * abs(ledger.extra)
    return bool(rest and rest.significant and is_large)
