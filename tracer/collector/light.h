/* What stands in for the dear probes, under --light or once a budget has shed them: a syscall probe
 * for one brief window in each slice, and a poll of the threads at its end. */
#pragma once

#include "probes.h"

struct light {
    struct probes *probes;
    struct lightness state;
    int iterator; /* the link that polls */
    uint64_t window_due_ns, window_ns;
    uint64_t open_ns; /* so far in this slice */
};

/* Comes before the other probes are attached, which need what a first window finds out. */
void light_init(struct light *light, struct probes *probes);
/* Each of these detaches the probes that it replaces. */
void light_begin_windows(struct light *light);
void light_begin_polling(struct light *light);

/* The rest do nothing until then. Chooses a window before `end_ns`, in place of any earlier one. */
void light_plan_window(struct light *light, uint64_t end_ns);
/* Returns when to ask again. */
uint64_t light_take_window_if_due(struct light *light);
/* Until the probes are detached. */
void light_open_window(struct light *light);
void light_poll(const struct light *light);
void light_stream_slice(struct light *light, unsigned slice, uint64_t length_ns);
