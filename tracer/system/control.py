"""Times the control: a loop that follows the machine's speed, and no mitigation."""

import subprocess

from kptiprof.tracer.system.bundled import CONTROL, bundled


def time_control() -> list[float]:
    """The picoseconds for a step, or nothing if a signal ended it."""
    done = subprocess.run([bundled(CONTROL)], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    return [] if done.returncode else [float(done.stdout)]
