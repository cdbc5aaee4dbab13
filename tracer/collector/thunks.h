/* Tells the sampling probe where the thunks are, and streams the call sites that it found. */
#pragma once

#include "profile.h"

void thunks_announce(const struct symbols *symbols, const struct probes *probes);
/* While `profile` still knows the slice's stacks. */
void thunks_stream_slice(struct profile *profile, struct probes *probes, unsigned generation);
