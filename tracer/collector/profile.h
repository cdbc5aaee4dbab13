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
    struct table callers;         /* this slice's sampled stacks, by the probes' hash */
    struct table sampled_stacks;  /* ids, by that hash and the leaf's symbol */
    struct table waiting_stacks;  /* ids by hash; a wait can end many slices after it began */
    struct table streamed_stacks; /* by hash of the symbols */
    struct table announced_builds;
    unsigned last_stack_id;
    unsigned slice;
    bool joins_stacks;
    int entry_stacks; /* the map */
    uint64_t rows_without_thread, unjoined_stacks;
};

/* Returns how full the fullest map was. */
double profile_stream_slice(struct profile *profile, struct probes *probes, unsigned generation,
                            unsigned slice);
/* Streams the stack if it is new, so call it between lines. 0: the sample has none. */
unsigned profile_stack_id(struct profile *profile, struct sampled_stack sampled);
