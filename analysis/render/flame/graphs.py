"""The single and the differential graph: what colours, labels and legends say."""

from kptiprof.analysis.render.flame import colours
from kptiprof.analysis.render.flame.layout import Frame, Layout, lay_out
from kptiprof.analysis.render.flame.profile import (
    Profile,
    check_comparable,
    count_undrawable,
    drawable,
)
from kptiprof.analysis.render.flame.svg import PLOT_WIDTH, Look, Page, Painted, write_svg
from kptiprof.analysis.text import amount, duration, percent

_MIN_PIXELS = 0.2
# The colour scale spans at least this share of the total, so that near-equal profiles look pale.
_MIN_FULL_SCALE = 0.05
_SELF_SLOWER = "#8c2d04"
_SELF_FASTER = "#08407d"

_Legend = list[tuple[Look | None, str]]


def render_svg(profile: Profile, standalone: bool = True) -> str:
    layout = lay_out({}, drawable(profile), _MIN_PIXELS / PLOT_WIDTH, profile.inverted)
    total, measure = layout.frames[0].new, profile.measure
    frames = layout.frames if total else []
    names = {frame.name for frame in frames[1:] if not frame.merged}
    real = {name for name in names if not colours.is_pseudo(name)}
    drawn = (profile.layers[name] for name in real & profile.layers.keys())
    layers = colours.layer_colours(drawn, profile.layers.values())

    def paint(frame: Frame) -> Painted:
        if frame.merged or frame.depth == 0:
            look = Look(colours.NEUTRAL)
        elif colours.is_pseudo(frame.name):
            look = _pseudo_look(frame.name)
        elif layers:
            layer = profile.layers.get(frame.name)
            look = Look(colours.NEUTRAL if layer is None else layers[layer])
        else:
            look = Look(colours.name_colour(frame.name))
        details = f"{_time(frame.new, measure)} per {profile.unit} ({_share(frame.new, total)})"
        if not frame.merged:
            details += (
                f"; self {_time(frame.self_new, measure)}{_about(frame.name, profile.layers)}"
            )
        return Painted(frame, look, details, f" {_time(frame.new, measure)}")

    layer_legend: _Legend = [(Look(colour), layer) for layer, colour in layers.items()]
    if layers and real - profile.layers.keys():
        layer_legend.append((Look(colours.NEUTRAL), "no layer"))
    pseudo_legend: _Legend = [
        (_pseudo_look(name), f"{name} {meaning}")
        for name, (_, meaning) in colours.PSEUDO_FRAMES.items()
        if name in names
    ]
    if names - real - colours.PSEUDO_FRAMES.keys():
        pseudo_legend.append((_pseudo_look(""), "[…] not a named function"))
    return write_svg(
        Page(
            title=profile.title,
            subtitles=[
                profile.subtitle,
                f"Width is {_name(measure)}: {_time(total, measure)} per {profile.unit}.",
            ],
            unit=profile.unit,
            measure=measure,
            differential=False,
            legend=[layer_legend, pseudo_legend],
            frames=[paint(frame) for frame in frames],
            notes=_notes(layout, profile),
        ),
        standalone,
    )


def render_diff_svg(base: Profile, new: Profile, standalone: bool = True) -> str:
    check_comparable(base, new)
    layout = lay_out(drawable(base), drawable(new), _MIN_PIXELS / PLOT_WIDTH, new.inverted)
    root, measure = layout.frames[0], new.measure
    frames = layout.frames if root.width else []
    largest = max(abs(frame.new - frame.base) for frame in layout.frames)
    full_scale = max(largest, root.width * _MIN_FULL_SCALE)
    layers = base.layers | new.layers

    def paint(frame: Frame) -> Painted:
        self_change = frame.self_new - frame.self_base
        look = Look(
            colours.change_colour(frame.width - frame.base, frame.width - frame.new, full_scale),
            pseudo=colours.is_pseudo(frame.name),
            vanished=frame.new == 0,
            bar="" if not self_change else _SELF_SLOWER if self_change > 0 else _SELF_FASTER,
        )
        details = f"inclusive {_change(frame.base, frame.new, measure)} per {new.unit}"
        if not frame.merged:
            details += f"; self {_change(frame.self_base, frame.self_new, measure)}"
            details += _about(frame.name, layers)
        return Painted(
            frame, look, details, f" {_time(frame.new - frame.base, measure, signed=True)}"
        )

    summary = (
        f"{_name(measure).capitalize()} per {new.unit}: {_change(root.base, root.new, measure)}. "
        "Each stack is as wide as its larger side, and colour is the change with "
        f"{'callers' if new.inverted else 'callees'} included."
    )
    return write_svg(
        Page(
            title=new.title if base.title == new.title else f"{base.title} → {new.title}",
            subtitles=[*_diff_subtitles(base, new), summary],
            unit=new.unit,
            measure=measure,
            differential=True,
            legend=_diff_legend(frames, full_scale, measure) if frames else [],
            frames=[paint(frame) for frame in frames],
            notes=_notes(layout, base, new),
        ),
        standalone,
    )


def _time(ns: float, measure: str, signed: bool = False) -> str:
    """Costs per byte are far below a nanosecond."""
    if measure != "ns":
        return amount(ns, measure, signed)
    if 0 < abs(ns) < 0.1:
        return duration(ns * 1e3, signed).replace("ns", "ps")
    return duration(ns, signed)


def _name(measure: str) -> str:
    return "time" if measure == "ns" else "weight"


def _share(part: float, whole: float) -> str:
    return percent(100 * part / whole, signed=False) if part >= whole / 1000 else "under 0.1%"


def _change(base: float, new: float, measure: str) -> str:
    if base == new:
        return f"{_time(base, measure)}, unchanged"
    sides = f"{_time(base, measure)} → {_time(new, measure)}"
    return f"{_time(new - base, measure, signed=True)} ({sides})"


def _about(name: str, layers: dict[str, str]) -> str:
    if name in colours.PSEUDO_FRAMES:
        return f"; {colours.PSEUDO_FRAMES[name][1]}"
    return f"; layer {layers[name]}" if name in layers else ""


def _pseudo_look(name: str) -> Look:
    fill, _ = colours.PSEUDO_FRAMES.get(name, (colours.OTHER_PSEUDO_FRAME, ""))
    return Look(fill, colours.PAPER, pseudo=True)


def _diff_subtitles(base: Profile, new: Profile) -> list[str]:
    if base.subtitle == new.subtitle or not (base.subtitle and new.subtitle):
        return [base.subtitle or new.subtitle]
    return [f"Base: {base.subtitle}", f"New: {new.subtitle}"]


def _diff_legend(frames: list[Frame], full_scale: float, measure: str) -> list[_Legend]:
    steps = [full_scale * step for step in colours.STEPS]
    scale: _Legend = [(None, "Faster by at least")]
    scale += reversed(
        [(Look(c), _time(ns, measure)) for c, ns in zip(colours.FASTER, steps, strict=True)]
    )
    scale += [(Look(colours.NEUTRAL), "no change"), (None, "Slower by at least")]
    scale += [(Look(c), _time(ns, measure)) for c, ns in zip(colours.SLOWER, steps, strict=True)]
    marks: _Legend = [
        (Look(colours.NEUTRAL, bar=_SELF_SLOWER), "self time grew"),
        (Look(colours.NEUTRAL, bar=_SELF_FASTER), "self time shrank"),
        (Look(colours.OFFSETTING), "changes inside cancel out"),
        (Look(colours.NEUTRAL, vanished=True), "vanished"),
        (Look(colours.NEUTRAL, pseudo=True), "[…] not a named function"),
    ]
    names = {frame.name for frame in frames}
    meanings: _Legend = [
        (None, f"{name} {meaning}")
        for name, (_, meaning) in colours.PSEUDO_FRAMES.items()
        if name in names
    ]
    return [scale, marks, meanings]


def _notes(layout: Layout, *profiles: Profile) -> list[str]:
    notes = list(dict.fromkeys(note for profile in profiles for note in profile.notes))
    total = layout.frames[0].width
    if not total:
        notes.insert(0, "There is no time to draw.")
    if layout.pruned_branches:
        notes.append(
            f"Branches narrower than {_MIN_PIXELS} px are not drawn singly or searched: "
            f"{layout.pruned_branches:,}, with {_share(layout.pruned_width, total)} of the width. "
            "Their callers include their time, and folded stacks keep them."
        )
    if left_out := sum(map(count_undrawable, profiles)):
        notes.append(f"Stacks left out because their time is negative or not finite: {left_out:,}.")
    return notes
