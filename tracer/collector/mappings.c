#include "mappings.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stream.h"
#include "memory.h"

#define SLICES_KEPT_AFTER_EXIT 3
#define SLICES_BETWEEN_SWEEPS 8

/* Newest first. A child shares the list that its parent had when it forked. */
struct mapping {
    struct mapping *older;
    unsigned references;
    uint64_t start, size, offset;
    char *path;
};

struct process {
    struct process *next;
    struct mapping *newest;
    pid_t pid;
    bool exited, read_from_proc;
    unsigned exit_slice;
};

static void release(struct mapping *mapping)
{
    while (mapping && !--mapping->references) {
        struct mapping *older = mapping->older;

        free(mapping->path);
        free(mapping);
        mapping = older;
    }
}

static struct process **bucket_of(struct mappings *mappings, pid_t pid)
{
    return &mappings->processes[(unsigned)pid % PROCESS_BUCKETS];
}

static struct process *find(struct mappings *mappings, pid_t pid)
{
    struct process *process = *bucket_of(mappings, pid);

    while (process && process->pid != pid)
        process = process->next;
    return process;
}

static struct process *add_process(struct mappings *mappings, pid_t pid)
{
    struct process *process = allocate(1, sizeof(*process));

    process->pid = pid;
    process->next = *bucket_of(mappings, pid);
    return *bucket_of(mappings, pid) = process;
}

void mappings_watch(struct mappings *mappings, pid_t pid)
{
    if (!find(mappings, pid))
        add_process(mappings, pid);
}

void mappings_add(struct mappings *mappings, pid_t pid, uint64_t start, uint64_t size,
                  uint64_t offset, const char *path)
{
    struct process *process = find(mappings, pid);
    struct mapping *mapping;

    if (!process && pid && mappings->watches_all)
        process = add_process(mappings, pid);
    if (!process)
        return;
    mapping = allocate(1, sizeof(*mapping));
    *mapping = (struct mapping){process->newest, 1, start, size, offset, copy_text(path)};
    process->newest = mapping;
}

void mappings_fork(struct mappings *mappings, pid_t parent_pid, pid_t child_pid)
{
    struct process *parent = find(mappings, parent_pid);

    if (!parent)
        return;
    add_process(mappings, child_pid)->newest = parent->newest;
    if (parent->newest)
        parent->newest->references++;
}

void mappings_exit(struct mappings *mappings, pid_t pid)
{
    struct process *process = find(mappings, pid);

    if (process) {
        process->exited = true;
        process->exit_slice = mappings->slice;
    }
}

void mappings_end_slice(struct mappings *mappings)
{
    if (++mappings->slice % SLICES_BETWEEN_SWEEPS)
        return;
    for (int bucket = 0; bucket < PROCESS_BUCKETS; bucket++) {
        struct process **link = &mappings->processes[bucket], *process;

        while ((process = *link)) {
            if (process->exited && mappings->slice - process->exit_slice > SLICES_KEPT_AFTER_EXIT) {
                *link = process->next;
                release(process->newest);
                free(process);
            } else {
                link = &process->next;
            }
        }
    }
}

/* For what a process had mapped before tracing began. */
static void read_proc_maps(struct mappings *mappings, struct process *process)
{
    char line[PATH_MAX + 128], permissions[5];
    uint64_t start, end, offset;
    FILE *file;

    process->read_from_proc = true;
    snprintf(line, sizeof(line), "/proc/%d/maps", process->pid);
    file = fopen(line, "re");
    if (!file) {
        mappings_exit(mappings, process->pid);
        return;
    }
    while (fgets(line, sizeof(line), file)) {
        int path = 0;

        line[strcspn(line, "\n")] = '\0';
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %n", &start, &end,
                   permissions, &offset, &path) == 4 &&
            path && permissions[2] == 'x')
            mappings_add(mappings, process->pid, start, end - start, offset, line + path);
    }
    fclose(file);
}

static const struct mapping *mapping_at(const struct process *process, uint64_t address)
{
    const struct mapping *mapping = process->newest;

    while (mapping && address - mapping->start >= mapping->size)
        mapping = mapping->older;
    return mapping;
}

static unsigned object_id(struct mappings *mappings, const char *path)
{
    uint64_t hash = hash_text(path);
    unsigned id = table_get(&mappings->object_ids, hash);

    if (!id) {
        id = mappings->object_ids.count + 1;
        table_set(&mappings->object_ids, hash, id);
        stream_begin("object");
        stream_number(id);
        stream_text(path);
        stream_end();
    }
    return id;
}

struct code_location mappings_locate(struct mappings *mappings, pid_t pid, uint64_t address)
{
    const struct mapping *mapping;
    struct process *process;

    if (!pid || !address)
        return (struct code_location){};
    process = find(mappings, pid) ?: add_process(mappings, pid);
    mapping = mapping_at(process, address);
    if (!mapping && !process->read_from_proc) {
        read_proc_maps(mappings, process);
        mapping = mapping_at(process, address);
    }
    if (!mapping)
        return (struct code_location){};
    /* For memory with no file, perf gives the address itself as the offset. */
    if (mapping->path[0] != '/' || mapping->path[1] == '/')
        return (struct code_location){object_id(mappings, mapping->path), 0, mapping->path};
    return (struct code_location){object_id(mappings, mapping->path),
                                  address - mapping->start + mapping->offset, mapping->path};
}
