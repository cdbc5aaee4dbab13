"""Small steps on Arrow tables, whose texts may be dictionary-encoded."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.int64]
_NODE_SHIFT = 40


def numbers(rows: pa.Table, column: str) -> Integers:
    return np.asarray(rows[column].to_numpy())


def with_columns(rows: pa.Table, **columns: ArrayLike) -> pa.Table:
    """A single value stands for every row. Unknown columns are added."""
    for name, values in columns.items():
        column = pa.array(np.broadcast_to(values, len(rows)))
        if name in rows.column_names:
            rows = rows.set_column(rows.column_names.index(name), name, column)
        else:
            rows = rows.append_column(name, column)
    return rows


def sums(rows: pa.Table, keys: Sequence[str], amounts: Sequence[str]) -> pa.Table:
    groups = rows.select([*keys, *amounts]).unify_dictionaries().group_by(keys, use_threads=False)
    summed = groups.aggregate([(name, "sum") for name in amounts])
    return summed.rename_columns([name.removesuffix("_sum") for name in summed.column_names])


def shaped(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    return rows.select(schema.names).cast(schema)


class Lookup:
    """Finds rows by their node and a number that is unique within it."""

    def __init__(self, rows: pa.Table, column: str) -> None:
        self._known = self._keys(rows, column)
        self._column = column

    @staticmethod
    def _keys(rows: pa.Table, column: str) -> pa.Array:
        return pa.array((numbers(rows, "node") << _NODE_SHIFT) + numbers(rows, column))

    def positions(self, rows: pa.Table, column: str = "") -> Integers:
        """-1 for one that is unknown."""
        found = pc.index_in(self._keys(rows, column or self._column), self._known)
        return np.asarray(found.fill_null(-1).to_numpy(), np.int64)
