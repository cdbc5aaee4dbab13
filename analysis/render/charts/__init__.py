"""The pictures of a page. Each module loads on first use, since matplotlib is slow to import."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kptiprof.analysis.render.charts import (
        dates,
        flames,
        latency,
        ledger,
        losses,
        runs,
        timeline,
    )

__all__ = ["dates", "flames", "latency", "ledger", "losses", "runs", "timeline"]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
