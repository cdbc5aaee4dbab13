/* Attaches each function probe by the best means that works, and runs them through a session. */
#pragma once

#include "points.h"
#include "probes.h"

struct function_probes {
    struct probes *probes;
    struct points points;
    struct control control;
    const char *no_kprobes; /* the reason, or NULL */
    struct site *canaries[MECHANISMS];
    unsigned protocols;
    unsigned first_slice_with_queues; /* after the time of day was last set */
};

/* Finds the points, and says which programs to load. Call it before `probes_load`. */
unsigned function_probes_plan(struct function_probes *functions, const struct symbols *symbols,
                              const struct options *options);
void function_probes_attach(struct function_probes *functions, struct probes *probes,
                            const struct options *options);
void function_probes_start(struct function_probes *functions);
void function_probes_stream_slice(struct function_probes *functions, unsigned slice);
void function_probes_stop(struct function_probes *functions);
/* Counts and times again, for the calibration. */
void function_probes_resume(struct function_probes *functions);
void function_probes_detach(void);
bool function_probes_are_attached(const struct function_probes *functions);
/* Detaches them in mid-session. */
void function_probes_give_up(struct function_probes *functions);
/* A syscall that does nothing but hit one function probe, if that mechanism has a canary. */
void function_probes_hit_canary(enum mechanism mechanism);
