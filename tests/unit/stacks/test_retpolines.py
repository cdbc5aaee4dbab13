"""Real recordings: `kptiprof-workload read` in emulated Linux 6.1 guests, under the sweep's presets
`off` and `retpoline`. The machine was busy, so their timings show little."""

from tests.retpolines import check_thunks
from tests.support import DATA


def test_thunks_are_on_one_side_and_charged_to_their_callers():
    by_path = check_thunks(DATA / "read-off.kprof", DATA / "read-retpoline.kprof")
    # The sampler finds only the last caller. The way to it comes from other samples.
    assert by_path.most_common(1)[0][0][1:] == ("pread64", "vfs_read", "security_file_permission")
