/* Under --light: attaches the syscall probe for one brief window in each slice, at a random time.
 * Otherwise each of these does nothing. */
#pragma once

#include "probes.h"

struct windows {
    struct probes *probes;
    struct window state;
    uint64_t due_ns, length_ns;
    uint64_t open_ns; /* so far in this slice */
};

/* Comes before the other probes are attached, which need what the first window finds out. */
void windows_init(struct windows *windows, struct probes *probes);
/* Chooses a window between now and `end_ns`, and forgets any earlier one in this slice. */
void windows_plan(struct windows *windows, uint64_t end_ns);
/* Returns when to ask again. */
uint64_t windows_take_if_due(struct windows *windows);
void windows_stream_slice(struct windows *windows, unsigned slice);
/* Until the probes are detached. */
void windows_open(struct windows *windows);
