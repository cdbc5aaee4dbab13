/* Loads and attaches the embedded BPF object, and gives access to its maps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "options.h"
#include "shared.h"

/* Programs that are loaded only when they are needed. */
enum optional_programs {
    PROGRAMS_KPROBE = 1 << 0,
    PROGRAMS_FENTRY = 1 << 1,
};

struct probes {
    struct bpf_object *object;
    struct bpf_link *links[32]; /* in the order of the object's programs */
    int possible_cpus;
    struct job job;
    unsigned programs; /* enum optional_programs */
    bool may_lighten;
    bool can_poll;
    bool can_mmap;
    bool can_batch;
};

/* Fails if BPF is out of reach. Comes first, so that a lack of privilege is reported as that. */
void probes_check_access(const struct options *options);
void probes_load(struct probes *probes, const struct options *options, unsigned programs);
void probes_attach(struct probes *probes);
/* Returns the link's descriptor. */
int probes_attach_one(struct probes *probes, const char *name);
void probes_detach_one(struct probes *probes, const char *name);
void probes_detach(struct probes *probes);
/* With an `owner` other than 0, it counts only while it is that user's: a pid can be used again. */
void probes_add_root(const struct probes *probes, pid_t pid, uid_t owner);
int probes_map(const struct probes *probes, const char *name);
struct bpf_map *probes_map_of_pair(const struct probes *probes, const char *pair,
                                   unsigned generation);
/* Queues the number of every entry of the array but the first, for the probes to take. */
void probes_offer_entries(const struct probes *probes, const char *queue, const char *array);
int probes_program(const struct probes *probes, const char *name);
