"""What a recording from someone else may claim before it is refused. See docs/format.md."""

import zipfile

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kptiprof.tracer.recording.manifest import HostSnapshots, Manifest
from kptiprof.tracer.recording.states import States
from kptiprof.tracer.recording.tables import SCHEMAS

MIB = 1 << 20
_MOST_UNPACKED = 4096 * MIB
_MOST_TEXT_MEMBER = 256 * MIB
_MOST_STATES = 2048 * MIB
_HOST_FILE_BYTES = 256  # what one costs to hold and to look at, however short its text
# Anything may grow to this size. Beyond it, only in proportion to its packed size.
_ALWAYS_ALLOWED = 512 * MIB
_ZIP_RATIO, _TABLE_RATIO = 100, 1000
_CELL_BYTES = 8
_LARGEST = 2**63
# Every other number lies between 0 and _LARGEST.
_RANGES = {
    **dict.fromkeys(("start_ns", "end_ns", "time_ns"), (-_LARGEST, _LARGEST)),
    "log2_ns": (0, 63),
    "weight": (0, 10**100),
}


class OverLimit(ValueError):
    """Says which limit."""


def check_archive(archive: zipfile.ZipFile, packed_bytes: int) -> None:
    members = archive.infolist()
    # zipfile unpacks the other methods without any bound.
    if any(
        each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members
    ):
        raise OverLimit("it is compressed by a method other than deflate")
    allowed = min(_ALWAYS_ALLOWED + _ZIP_RATIO * packed_bytes, _MOST_UNPACKED)
    if sum(each.file_size for each in members) > allowed:
        raise OverLimit(f"it unpacks to more than {allowed // MIB:,} MiB")
    if any(
        m.file_size > _MOST_TEXT_MEMBER and not m.filename.endswith(".parquet") for m in members
    ):
        raise OverLimit(f"it has a text of more than {_MOST_TEXT_MEMBER // MIB} MiB")


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Unpacks no more than the member says that it holds."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)


def check_parquet(name: str, file: pq.ParquetFile, packed_bytes: int) -> None:
    schema = file.schema_arrow
    if any(schema.field(each.name).type != each.type for each in SCHEMAS[name]):
        raise ValueError(f"the table {name} has a column of the wrong type")
    for group in range(file.num_row_groups):
        # pyarrow aborts the process on asking for a damaged column's sizes. Reading a row raises.
        next(file.iter_batches(1, row_groups=[group], use_threads=False), None)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    columns = [group.column(at) for group in groups for at in range(group.num_columns)]
    size = sum(_CELL_BYTES * each.num_values + each.total_uncompressed_size for each in columns)
    _check_size(name, max(size, _CELL_BYTES * file.metadata.num_rows), packed_bytes)


def check_cells(name: str, table: pa.Table, packed_bytes: int) -> None:
    """Takes the texts still dictionary-encoded, since one long text can be in every row."""
    text_bytes = 0
    for title, column in zip(table.column_names, table.columns, strict=True):
        cells = pc.list_flatten(column) if pa.types.is_list(column.type) else column
        if column.null_count or cells.null_count:
            raise ValueError(f"the table {name} has empty cells")
        if pa.types.is_dictionary(cells.type):
            for chunk in cells.chunks:
                lengths = pc.binary_length(chunk.dictionary).take(chunk.indices)
                text_bytes += pc.sum(lengths).as_py() or 0
        elif len(cells) and (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
            low, high = _RANGES.get(title, (0, _LARGEST))
            ends = pc.min_max(cells).as_py()
            if not low <= ends["min"] <= ends["max"] <= high or _has_nan(cells):
                raise ValueError(f"the table {name} has an impossible {title}")
    _check_size(name, text_bytes, packed_bytes)


def _has_nan(cells: pa.ChunkedArray) -> bool:
    return pa.types.is_floating(cells.type) and bool(pc.any(pc.is_nan(cells)).as_py())


def _check_size(name: str, size: int, packed_bytes: int) -> None:
    if size > (allowed := _ALWAYS_ALLOWED + _TABLE_RATIO * packed_bytes):
        raise OverLimit(f"the table {name} unpacks to more than {allowed // MIB:,} MiB")


def check_states(states: States) -> None:
    """A short change repeats all of the state before it."""
    sizes: dict[str, int] = {}
    own = total = 0
    for change in states.changes:
        for name, text in change.texts.items():
            size = _HOST_FILE_BYTES + len(name) + len(text)
            own, sizes[name] = own + size - sizes.get(name, 0), size
        own -= sum(sizes.pop(name, 0) for name in change.gone)
        total += own + _HOST_FILE_BYTES
        if total > _MOST_STATES:
            raise OverLimit(f"its hosts' states unpack to more than {_MOST_STATES // MIB:,} MiB")


def check_nodes(manifest: Manifest, hosts: list[list[HostSnapshots]]) -> None:
    numbers = {each.node for run in manifest.runs for each in run.captures}
    numbers |= {each.node for run in manifest.runs for each in run.absent}
    numbers |= {each.node for run in hosts for each in run}
    if numbers - set(range(max(len(manifest.nodes), 1))):
        raise ValueError("it refers to a node that it does not list")
    for run in manifest.runs:
        firsts = {each.node for each in run.captures if each.summed_into == each.node}
        if {each.summed_into for each in run.captures} - firsts - {None}:
            raise ValueError("it sums a node into one that holds no sums")
