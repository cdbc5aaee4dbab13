"""A recording's tables. Large ones stay compressed, and are decoded one run at a time."""

from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kptiprof.tracer.recording.limits import check_cells, check_parquet
from kptiprof.tracer.recording.tables import SCHEMAS

_MOST_ROWS_DECODED = 200_000
_MOST_STACKS_DECODED = 1_000
_ROWS_PER_BATCH = 1 << 16


class PackedTables(MutableMapping[str, pa.Table]):
    def __init__(self, damaged: Callable[[Exception], Exception]) -> None:
        """`damaged` makes the error for a fault that only decoding reveals."""
        self._damaged = damaged
        self._tables: dict[str, pa.Table | bytes] = {}

    def add_parquet(self, name: str, packed: bytes) -> None:
        file = pq.ParquetFile(pa.BufferReader(packed))
        check_parquet(name, file, len(packed))
        most = _MOST_STACKS_DECODED if name == "stacks" else _MOST_ROWS_DECODED
        if not (file.metadata.num_rows or any(_sizes_of_groups(file))):
            self._tables[name] = SCHEMAS[name].empty_table()
            return
        small = file.metadata.num_rows <= most
        self._tables[name] = _decode(name, packed) if small else packed

    def keep_packed(self, name: str, packed: bytes) -> None:
        """One that we wrote ourselves."""
        self._tables[name] = packed

    def packed(self, name: str) -> bytes | None:
        """Its Parquet file, unless it has been decoded."""
        held = self._tables.get(name)
        return held if isinstance(held, bytes) else None

    def __getitem__(self, name: str) -> pa.Table:
        held = self._tables[name]
        if isinstance(held, bytes):
            with self._decoding():
                held = self._tables[name] = _decode(name, held)
        return held

    def __setitem__(self, name: str, table: pa.Table) -> None:
        self._tables[name] = table

    def __delitem__(self, name: str) -> None:
        del self._tables[name]

    def __contains__(self, name: object) -> bool:
        return name in self._tables

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def column(self, name: str, column: str) -> pa.ChunkedArray:
        held = self._tables[name]
        with self._decoding():
            return _decode_column(name, held, column) if isinstance(held, bytes) else held[column]

    def rows_of_run(self, name: str, run: int) -> pa.Table:
        held = self._tables[name]
        if not isinstance(held, bytes):
            return of_run(held, run)
        with self._decoding():
            return _decode_run(name, held, run)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, ValueError) as error:
            raise self._damaged(error) from error


def of_run(table: pa.Table, run: int) -> pa.Table:
    runs = table["run"].to_numpy()
    own = np.flatnonzero(runs == run)
    if len(own) and own[-1] - own[0] >= len(own):
        return table.take(own)
    # A run's rows nearly always lie together, and then need no copy.
    return table.slice(own[0] if len(own) else 0, len(own))


def _sizes_of_groups(file: pq.ParquetFile) -> Iterator[int]:
    return (file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))


def _open(packed: bytes) -> pq.ParquetFile:
    """Texts come dictionary-encoded, so that their size is known before they are spelled out."""
    metadata = pq.read_metadata(pa.BufferReader(packed))
    texts = [each.path for each in metadata.schema if each.physical_type == "BYTE_ARRAY"]
    return pq.ParquetFile(pa.BufferReader(packed), metadata=metadata, read_dictionary=texts)


def _decode(name: str, packed: bytes) -> pa.Table:
    schema = SCHEMAS[name]
    table = _open(packed).read(schema.names, use_threads=False).select(schema.names)
    check_cells(name, table, len(packed))
    return table.cast(schema)


def _decode_column(name: str, packed: bytes, column: str) -> pa.ChunkedArray:
    kind = SCHEMAS[name].field(column).type
    # In batches, whose buffers stay in the CPU's cache.
    batches = _open(packed).iter_batches(_ROWS_PER_BATCH, columns=[column], use_threads=False)
    table = pa.Table.from_batches(list(batches))
    check_cells(name, table, len(packed))
    return table[column] if pa.types.is_list(kind) else table[column].cast(kind)


def _decode_run(name: str, packed: bytes, run: int) -> pa.Table:
    schema, file = SCHEMAS[name], _open(packed)
    position = file.schema_arrow.get_field_index("run")
    parts = []
    for group in range(file.num_row_groups):
        seen = file.metadata.row_group(group).column(position).statistics
        if not (seen and seen.has_min_max) or seen.min <= run <= seen.max:
            parts.append(of_run(file.read_row_group(group, schema.names), run))
    if not parts:
        return schema.empty_table()
    table = pa.concat_tables(parts)
    check_cells(name, table, len(packed))
    coded = pa.dictionary(pa.int32(), pa.string())
    wanted = pa.schema(f.with_type(coded) if f.type == pa.string() else f for f in schema)
    return table.cast(wanted).unify_dictionaries()
