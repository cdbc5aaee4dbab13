"""Latency histograms with a bin for each power of two."""

# It holds everything from 2.1 s up.
_LAST_BIN = 31


def quantile_ns(bins: dict[int, float], share: float) -> float | None:
    """Bins are powers of two, in order, so this is good to within a factor of two.

    None stands for no calls, or for a time too long for the bins.
    """
    wanted = share * sum(bins.values())
    for log2_ns, count in bins.items():
        if count and count >= wanted:
            return None if log2_ns >= _LAST_BIN else float(2 ** (log2_ns + wanted / count))
        wanted -= count
    return None


def bin_rows(bins: dict[int, float]) -> list[dict[str, float]]:
    return [{"from_ns": 2.0**log2_ns, "count": count} for log2_ns, count in bins.items()]
