"""The declared type of every JSON document. A field's name here is a key that programs rely on.

`diff` and `tables` load on first use here, since text needs neither, and they draw in every result.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kptiprof.analysis.render.documents import diff, tables

__all__ = ["diff", "tables"]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
