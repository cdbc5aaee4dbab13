/* What the probes could not record. */
#pragma once

#include "probes.h"

/* The kernel skips a program that is already running on the same CPU (counted since 5.12). */
uint64_t losses_skipped_runs(int program);
void losses_stream(const struct probes *probes, bool is_final);
