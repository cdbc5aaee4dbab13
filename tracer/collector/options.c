#include "options.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "event_counts.h"
#include "functions.h"
#include "task_mitigations.h"
#include "memory.h"

static const char usage[] =
    "usage: kptiprof-collector TARGET... [OPTION...] > capture\n"
    "Traces until SIGINT or SIGTERM, and writes one JSON array per line.\n"
    "Targets:\n"
    "  --await-exec PID   a process, from its next exec on, with its descendants\n"
    "  --pid PID          a running process and its new descendants (repeatable)\n"
    "  --job-of UID       every program that this user starts; inside a Slurm job, that job's\n"
    "  --kernel-threads   kernel threads too\n"
    "  --everything       the whole machine\n"
    "  --check            nothing: attach, say what works, and exit\n"
    "  --serve            what a controller asks for on stdin\n"
    "  --privileged       nothing: exit 0 if run as root or with file capabilities\n"
    "Options:\n"
    "  --own-jobs         refuse whatever is not the caller's own; for a sudoers line\n"
    "  --duration-ms N    stop after this long\n"
    "  --watch-stdin      stop when stdin ends; calibrate first if it gave a line\n"
    "  --light            poll the threads, and count syscalls for only 0.5% of the time\n"
    "  --budget-ppm N     shed probes to cost at most so many millionths of the CPU time\n"
    "  --user-stacks      unwind the user stacks of some syscalls\n"
    "  --frequency HZ     samples per second and CPU (997)\n"
    "  --most-samples N   with --everything, at most so many a second over all CPUs\n"
    "  --slice-ms N       length of the first time slices (100)\n"
    "  --map-entries N    size of the sample, wait and stack maps\n"
    "  --mitigate NAME    calibrate under ssbd or ibpb (repeatable)\n"
    "  --function M:F     count and time module M's function F; both may be globs (repeatable)\n"
    "  --rpcs NAME        time the RPCs of lustre or nfs, and read its counters (repeatable)\n"
    "  --btf FILE         take the kernel's types from this file\n"
    "  --count COUNTER    trace nothing; count TYPE:CONFIG:CONFIG1:CONFIG2:MODE:NAME in\n"
    "                     --await-exec's process (repeatable)\n"
    "  --without NAME     do not use task-btf, mmap, batch, cycles, fentry, kprobes,\n"
    "                     shared-events or task-iterator (repeatable)\n";

static _Noreturn void refuse(const char *what, const char *text)
{
    fprintf(stderr, "kptiprof-collector: %s%s\n%s", what, text, usage);
    exit(2);
}

static unsigned between(const char *text, long least, long most)
{
    char *end;
    long value = strtol(text, &end, 10);

    if (!*text || *end || value < least || value > most)
        refuse("number out of range: ", text);
    return value;
}

static unsigned positive(const char *text, long most)
{
    return between(text, 1, most);
}

static unsigned fast_path_named(const char *name)
{
    static const char *const names[] = {"task-btf", "mmap",    "batch",         "cycles",
                                        "fentry",   "kprobes", "shared-events", "task-iterator"};

    for (size_t i = 0; i < COUNT(names); i++)
        if (!strcmp(name, names[i]))
            return 1u << i;
    refuse("unknown feature: ", name);
}

void options_parse(struct options *options, int argc, char **argv)
{
    static const struct option known[] = {
        {"await-exec", required_argument, NULL, 'x'},
        {"pid", required_argument, NULL, 'p'},
        {"job-of", required_argument, NULL, 'j'},
        {"own-jobs", no_argument, NULL, 'o'},
        {"serve", no_argument, NULL, 'S'},
        {"privileged", no_argument, NULL, 'P'},
        {"kernel-threads", no_argument, NULL, 'k'},
        {"everything", no_argument, NULL, 'e'},
        {"check", no_argument, NULL, 'c'},
        {"duration-ms", required_argument, NULL, 'd'},
        {"watch-stdin", no_argument, NULL, 'i'},
        {"light", no_argument, NULL, 'l'},
        {"budget-ppm", required_argument, NULL, 'b'},
        {"user-stacks", no_argument, NULL, 'u'},
        {"frequency", required_argument, NULL, 'f'},
        {"most-samples", required_argument, NULL, 'M'},
        {"slice-ms", required_argument, NULL, 's'},
        {"map-entries", required_argument, NULL, 'n'},
        {"mitigate", required_argument, NULL, 'm'},
        {"without", required_argument, NULL, 'w'},
        {"function", required_argument, NULL, 'F'},
        {"rpcs", required_argument, NULL, 'r'},
        {"btf", required_argument, NULL, 'B'},
        {"count", required_argument, NULL, 'C'},
        {"help", no_argument, NULL, 'h'},
        {},
    };
    int option;

    *options = (struct options){.frequency_hz = 997, .slice_ms = 100};
    optind = 0; /* each request to --serve is parsed afresh */
    while ((option = getopt_long(argc, argv, "", known, NULL)) != -1) {
        switch (option) {
        case 'p':
        case 'x':
            if (options->root_count == MAX_ROOTS)
                refuse("too many processes at ", optarg);
            options->roots[options->root_count++] = positive(optarg, INT_MAX);
            options->roots_are_running |= option == 'p';
            break;
        case 'j':
            options->follows_job = true;
            options->job_uid = between(optarg, 0, UINT_MAX);
            break;
        case 'o':
            options->own_jobs = true;
            break;
        case 'S':
            options->serves = true;
            break;
        case 'P':
            options->tests_privilege = true;
            break;
        case 'e':
            options->everything = options->kernel_threads = true;
            break;
        case 'k':
            options->kernel_threads = true;
            break;
        case 'c':
            options->check_only = true;
            break;
        case 'd':
            options->duration_ms = positive(optarg, INT_MAX);
            break;
        case 'i':
            options->watch_stdin = true;
            break;
        case 'l':
            options->is_light = true;
            break;
        case 'b':
            options->budget_ppm = positive(optarg, 1000000);
            break;
        case 'u':
            options->takes_user_stacks = true;
            break;
        case 'f':
            options->frequency_hz = positive(optarg, 20000);
            break;
        case 'M':
            options->most_samples = positive(optarg, INT_MAX);
            break;
        case 's':
            options->slice_ms = positive(optarg, 10000);
            break;
        case 'n':
            options->map_entries = positive(optarg, 1 << 20);
            break;
        case 'm':
            if (!task_mitigation_named(optarg))
                refuse("unknown mitigation: ", optarg);
            options->mitigations |= task_mitigation_named(optarg);
            break;
        case 'w':
            options->disabled |= fast_path_named(optarg);
            break;
        case 'F':
            if (!strchr(optarg, ':') || options->function_count == MAX_REQUESTS)
                refuse("too many functions, or no module, at ", optarg);
            options->functions[options->function_count++] = optarg;
            break;
        case 'r':
            if (strcmp(optarg, "lustre") && strcmp(optarg, "nfs"))
                refuse("unknown protocol: ", optarg);
            options->protocols |= 1u << (strcmp(optarg, "nfs") ? PROTOCOL_LUSTRE : PROTOCOL_NFS);
            break;
        case 'B':
            options->btf_file = optarg;
            break;
        case 'C':
            if (options->counter_count == MAX_COUNTERS ||
                !counter_parse(optarg, &options->counters[options->counter_count++]))
                refuse("bad or surplus counter: ", optarg);
            break;
        case 'h':
            fputs(usage, stdout);
            exit(0);
        default:
            refuse("bad option", "");
        }
    }
    if (options->counter_count && (options->root_count != 1 || options->roots_are_running))
        refuse("--count needs one --await-exec", "");
    if (options->takes_user_stacks && (options->is_light || options->budget_ppm))
        refuse("--user-stacks cannot go with --light or a budget", "");
    if (optind < argc)
        refuse("unexpected argument: ", argv[optind]);
    if (!options->root_count && !options->kernel_threads && !options->check_only &&
        !options->follows_job && !options->serves && !options->tests_privilege)
        refuse("no target", "");
}
