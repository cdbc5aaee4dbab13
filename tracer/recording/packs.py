"""The probe packs that give a recording's frames their layers and its threads their roles."""

from functools import lru_cache

from kptiprof.probes.catalog import Catalog, PackError
from kptiprof.probes.pack_files import catalog_with
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.manifest import Manifest

__all__ = ["Catalog", "catalog_of"]


def catalog_of(manifest: Manifest) -> Catalog:
    """Our packs as they are now, and the user's own as they were when it was recorded."""
    try:
        return _catalog(tuple(manifest.own_packs))
    except PackError as error:
        raise KptiprofError(
            f"The recording is damaged. {error.problem}", "Record again."
        ) from error


_catalog = lru_cache(maxsize=8)(catalog_with)
