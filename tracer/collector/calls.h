/* Names syscalls, and streams what each one added during a slice. */
#pragma once

#include "probes.h"
#include "shared.h"

struct calls {
    struct call_totals *reported[MAX_CALLS]; /* by row */
};

void calls_fill_kinds(__u8 kinds[MAX_CALLS]);
/* Streams the call's name as one field; the empty text for NO_CALL. */
void calls_stream_name(unsigned call);
void calls_stream_slice(struct calls *calls, const struct probes *probes, unsigned slice);
