"""Finds the packages, and compiles the probes and the static programs into the wheel."""

import subprocess
from pathlib import Path

from setuptools import Distribution, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
FOLDERS = ("probes", "tracer", "analysis", "cli")
BUILD_HELP = """\
kptiprof could not compile its collector; the compiler's message is above.
Building from source needs:
  Debian: apt-get install clang make gcc libbpf-dev libelf-dev libdw-dev zlib1g-dev libzstd-dev
  RHEL:   see docs/install.md
A wheel built on another machine needs none of these."""


class BuildWithPrograms(build_py):
    def run(self) -> None:
        super().run()
        package = ROOT if self.editable_mode else Path(self.build_lib).resolve() / "kptiprof"
        try:
            subprocess.run(["make", "-j4", f"BIN={package}/tracer/bin"], cwd=ROOT, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise SystemExit(f"{error}\n{BUILD_HELP}") from error


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class AnyPythonWheel(bdist_wheel):
    """The programs are tied to a CPU architecture, but not to a Python version."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    packages=[
        f"kptiprof.{name}"
        for name in find_packages(include=[*FOLDERS, *(f"{folder}.*" for folder in FOLDERS)])
    ],
    distclass=PlatformDistribution,
    cmdclass={"build_py": BuildWithPrograms, "bdist_wheel": AnyPythonWheel},
)
