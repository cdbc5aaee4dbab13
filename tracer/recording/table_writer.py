"""Takes a recording's rows as they come, and compresses a table's once it has many."""

from collections import defaultdict

import pyarrow as pa
import pyarrow.parquet as pq

from kptiprof.tracer.recording.packed import PackedTables
from kptiprof.tracer.recording.tables import SCHEMAS

_ROWS_PER_GROUP = 1 << 18


class TableWriter:
    def __init__(self) -> None:
        self._waiting: dict[str, list[pa.Table]] = defaultdict(list)
        self._rows: dict[str, int] = defaultdict(int)
        self._files: dict[str, tuple[pa.BufferOutputStream, pq.ParquetWriter]] = {}

    def add(self, name: str, rows: pa.Table) -> None:
        if len(rows):
            self._waiting[name].append(rows)
            self._rows[name] += len(rows)
        if self._rows[name] >= _ROWS_PER_GROUP:
            self._write(name)

    def end_run(self) -> None:
        """So that one run can be read without decoding another."""
        for name in self._files:
            self._write(name)

    def finish(self) -> PackedTables:
        """Without the empty ones."""
        self.end_run()
        tables = PackedTables(lambda error: error)
        for name in SCHEMAS:
            if name in self._files:
                buffer, writer = self._files.pop(name)
                writer.close()
                tables.keep_packed(name, buffer.getvalue().to_pybytes())
            elif self._waiting[name]:
                tables[name] = pa.concat_tables(self._waiting.pop(name)).combine_chunks()
        return tables

    def _write(self, name: str) -> None:
        if name not in self._files:
            buffer = pa.BufferOutputStream()
            self._files[name] = buffer, pq.ParquetWriter(buffer, SCHEMAS[name], compression="zstd")
        if self._rows.pop(name, 0):
            self._files[name][1].write_table(pa.concat_tables(self._waiting.pop(name)))
