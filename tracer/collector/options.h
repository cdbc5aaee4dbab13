/* The collector's command line. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Newer kernel features. Each is tried, and can be forced off to test its fallback. */
enum fast_path {
    FAST_TASK_BTF = 1 << 0,
    FAST_MMAP = 1 << 1,
    FAST_BATCH = 1 << 2,
    FAST_CYCLES = 1 << 3,
    FAST_FENTRY = 1 << 4,
    FAST_KPROBES = 1 << 5,
    FAST_SHARED_EVENTS = 1 << 6,
    FAST_TASK_ITERATOR = 1 << 7,
};

#define MAX_ROOTS 1024
#define MAX_REQUESTS 1024

/* The bytes that --watch-stdin takes. */
#define REQUEST_FINISH '\n'
#define REQUEST_ALIGN 'a'

#define MAX_COUNTERS 128

struct counter {
    unsigned type;
    unsigned long long config[3];
    char mode[8]; /* user, kernel or all */
    const char *name;
};

struct options {
    pid_t roots[MAX_ROOTS];
    size_t root_count;
    const char *functions[MAX_REQUESTS]; /* MODULE:FUNCTION, either of which may be a glob */
    size_t function_count;
    unsigned protocols;     /* a bit for each enum protocol */
    bool roots_are_running; /* false: each waits to exec the workload */
    const char *btf_file;   /* the kernel's types, where it does not describe itself */
    struct counter counters[MAX_COUNTERS]; /* in place of tracing */
    size_t counter_count;
    bool follows_job;
    uid_t job_uid;
    uid_t only_uid; /* if not 0, roots of any other user are ignored */
    bool own_jobs;
    bool serves;
    bool tests_privilege;
    bool kernel_threads;
    bool everything;
    bool check_only;
    bool watch_stdin;
    bool is_light;
    bool takes_user_stacks;
    unsigned budget_ppm; /* 0: none */
    unsigned duration_ms;
    unsigned frequency_hz;
    unsigned most_samples; /* a second over all CPUs, where everything is traced; 0: any */
    unsigned slice_ms;
    unsigned map_entries;
    unsigned disabled;    /* enum fast_path */
    unsigned mitigations; /* enum task_mitigation, for the calibration loops */
};

void options_parse(struct options *options, int argc, char **argv);
