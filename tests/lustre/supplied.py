"""The Lustre that the tests here need; docs/platforms.md says how to supply one."""

import os

import pytest

KERNEL, SETUP = (os.environ.get(f"KPTIPROF_LUSTRE_{name}") for name in ("KERNEL", "SETUP"))
needs_lustre = pytest.mark.skipif(
    not (KERNEL and SETUP), reason="no Lustre: set KPTIPROF_LUSTRE_KERNEL and KPTIPROF_LUSTRE_SETUP"
)
