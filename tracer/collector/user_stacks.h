/* Unwinds the user stacks that the probes copied. Only files and offsets leave the collector. */
#pragma once

#include "frame_rules.h"
#include "mappings.h"
#include "threads.h"

struct site_row {
    __u32 slot, call, path;
    uint64_t samples, count, total_ns, bytes;
};

struct site_rows {
    struct site_row *list;
    size_t count;
    struct table positions; /* from 1 */
};

struct user_stacks {
    struct ring_buffer *ring; /* NULL unless they were asked for */
    int channel;
    struct mappings *mappings;
    struct frame_rule *rules;
    struct table rule_positions, path_ids;
    unsigned last_path_id;
    struct site_rows rows[2]; /* by generation */
    uint64_t without_thread;
};

void user_stacks_open(struct user_stacks *stacks, const struct probes *probes,
                      struct mappings *mappings);
/* Readable when the ring is filling up; -1 if there is none. */
int user_stacks_descriptor(const struct user_stacks *stacks);
/* The mappings must be up to date. */
void user_stacks_read(struct user_stacks *stacks);
void user_stacks_stream_slice(struct user_stacks *stacks, const struct threads *threads,
                              unsigned slice);
