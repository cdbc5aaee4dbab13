/* Hands out thread slots to the probes, streams what happened in them, and takes them back. */
#pragma once

#include "probes.h"
#include "shared.h"

/* What has been streamed about the thread in one slot. */
struct known_thread {
    unsigned id; /* unlike a slot or a tid, never used twice */
    unsigned slices_dead;
    struct thread reported;
};

struct threads {
    int map, free_slots;
    struct thread *mapped; /* NULL without mmap */
    struct known_thread *known[MAX_THREADS];
    __u32 active[MAX_THREADS], active_count;
    /* A copy of the kernel's queue, which tells which slot will be taken next. */
    __u32 offered[MAX_THREADS], offered_first, offered_count;
    __u32 never_offered;
    unsigned last_id;
    bool is_last_slice;
    uint64_t totals[THREAD_COUNTERS]; /* of all that has been streamed */
};

void threads_init(struct threads *threads, const struct probes *probes);
void threads_stream_slice(struct threads *threads, unsigned slice, uint64_t now_ns);
const char *threads_kind_name(enum thread_kind kind);
/* Returns NULL for a slot that is not in use. */
const struct known_thread *threads_in_slot(const struct threads *threads, __u32 slot);
