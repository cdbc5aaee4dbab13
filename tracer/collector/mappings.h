/* Which file each followed process has at which address, kept past the process's end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "table.h"

#define PROCESS_BUCKETS 4096

struct mappings {
    struct process *processes[PROCESS_BUCKETS];
    struct table object_ids; /* by hash of the path */
    unsigned slice;
    bool watches_all; /* a job's processes are not known until they have been mapped */
};

struct code_location {
    unsigned object;  /* 0: unknown */
    uint64_t offset;  /* in its file */
    const char *path; /* until the slice ends */
};

/* Starts to keep a process's mappings. Unless `watches_all`, news of any other is ignored. */
void mappings_watch(struct mappings *mappings, pid_t pid);
void mappings_add(struct mappings *mappings, pid_t pid, uint64_t start, uint64_t size,
                  uint64_t offset, const char *path);
void mappings_fork(struct mappings *mappings, pid_t parent, pid_t child);
void mappings_exit(struct mappings *mappings, pid_t pid);
void mappings_end_slice(struct mappings *mappings);
struct code_location mappings_locate(struct mappings *mappings, pid_t pid, uint64_t address);
