/* Drains the stack, sample and wait maps, and streams their rows with names for addresses. */
#pragma once

#include "mappings.h"
#include "symbols.h"
#include "table.h"
#include "threads.h"

struct profile {
    struct symbols symbols;
    struct mappings mappings;
    const struct threads *threads;
    /* Stack ids by the probes' hash. A wait can end many slices after its stack was drained. */
    struct table sampled_stacks, waiting_stacks;
    struct table streamed_stacks; /* by hash of the symbols */
    struct table announced_builds;
    unsigned last_stack_id;
    unsigned slice;
    bool joins_stacks;
    int entry_stacks; /* the map */
    uint64_t rows_without_thread, unjoined_stacks;
};

void profile_stream_slice(struct profile *profile, struct probes *probes, unsigned generation,
                          unsigned slice);
