"""A series as a few lines of ASCII, which survive mail from cron and any terminal."""

import statistics

from kptiprof.analysis.results.trend.dates import Series
from kptiprof.analysis.results.trend.detect import Detection
from kptiprof.analysis.text import quantity

LEGEND = "o run  x outlier  - fitted level  . control limits  ^ step  ~ drift  ! state change"
_HEIGHT = 9
_WIDEST_SPACING = 3
_LABEL_ROOM = 16


def draw(series: Series, detection: Detection, width: int) -> list[str]:
    """Runs are evenly spaced. Where they outnumber the columns, a column shows their median."""
    values = [point.value for point in series.points]
    count, control, outliers = len(values), detection.control, set(detection.outliers)
    columns = min(max(width - _LABEL_ROOM, 20), (count - 1) * _WIDEST_SPACING + 1)
    if columns > count:
        columns -= (columns - 1) % (count - 1)
    usual = [value for position, value in enumerate(values) if position not in outliers]
    low, high = min(control.low, *usual), max(control.high, *usual)

    def column_of(position: int) -> int:
        return round(position * (columns - 1) / (count - 1))

    def row_of(value: float) -> int:
        return round((high - min(max(value, low), high)) / (high - low) * (_HEIGHT - 1))

    grid = [[" "] * columns for _ in range(_HEIGHT)]
    shown: list[list[float]] = [[] for _ in range(columns)]
    for position in set(range(count)) - outliers:
        shown[column_of(position)].append(values[position])
    for column, here in enumerate(shown):
        grid[row_of(control.low)][column] = grid[row_of(control.high)][column] = "."
        grid[row_of(detection.fitted[round(column * (count - 1) / (columns - 1))])][column] = "-"
        if here:
            grid[row_of(statistics.median(here))][column] = "o"
    for position in outliers:
        grid[row_of(values[position])][column_of(position)] = "x"

    axis, events = ["-"] * columns, [" "] * columns
    for shift in sorted(series.shifts, key=lambda shift: shift.kind == "step"):
        first = column_of(shift.end if shift.kind == "step" else shift.start)
        for column in range(first, column_of(shift.end) + 1):
            axis[column] = "^" if shift.kind == "step" else "~"
    for event in series.events:
        events[column_of(event.position)] = "!"

    levels = {0: high, _HEIGHT // 2: (low + high) / 2, _HEIGHT - 1: low}
    labels = {row: quantity(value, series.metric.unit) for row, value in levels.items()}
    margin = max(map(len, labels.values()))
    lines = [f"{labels.get(row, ''):>{margin}} |{''.join(grid[row])}" for row in range(_HEIGHT)]
    lines.append(f"{'':{margin}} +{''.join(axis)}")
    if series.events:
        lines.append(f"{'':{margin}}  {''.join(events)}")
    start, end = (f"{series.points[edge].when:%Y-%m-%d}" for edge in (0, -1))
    lines.append(f"{'':{margin}}  {start} {end:>{max(columns - len(start) - 1, 0)}}")
    return [line.rstrip() for line in lines]
