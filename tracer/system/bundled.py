"""The static programs that are installed with the package."""

from pathlib import Path

from kptiprof.tracer.errors import KptiprofError

PROGRAMS = Path(__file__).resolve().parents[1] / "bin"
COLLECTOR = "kptiprof-collector"
LAUNCHER = "kptiprof-launch"
WORKLOAD = "kptiprof-workload"
CONTROL = "kptiprof-control"
# Where `kptiprof install-collector` puts a copy that only root can change.
INSTALLED_COLLECTOR = Path("/usr/local/libexec/kptiprof") / COLLECTOR


def bundled(name: str) -> Path:
    path = PROGRAMS / name
    if not path.is_file():
        raise KptiprofError(
            f"{path} is missing.", "Install kptiprof again, or run `make` in its checkout."
        )
    return path
