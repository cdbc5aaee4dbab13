#include "probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "calls.h"
#include "clock.h"
#include "functions.h"
#include "job.h"
#include "stream.h"
#include "memory.h"

#define RPC_SAMPLES_PER_SLICE 256
/* Threads sleep in far fewer places than they run in, however many CPUs there are. */
#define WAITING_STACKS_PER_SLICE 1024
#define ENTRY_STACKS 2048
#define TASKS_IN_PROBES 4096
#define CALL_TOTALS_BYTES (8 << 20)
#define FEWEST_CALL_ROWS 160
#define SMALLEST_RING_BYTES (8 << 20)
#define LARGEST_RING_BYTES (128 << 20)
#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        "probe_object: .incbin \"tracer.bpf.o\"\n"
        "probe_object_end:\n"
        ".popsection");
extern const char probe_object[], probe_object_end[];

/* The end of libbpf's warnings, where a verifier log gives its reason. */
static char libbpf_log[2048];

static int keep_warning(enum libbpf_print_level level, const char *format, va_list arguments)
{
    char *message, *joined;
    int length;

    if (level != LIBBPF_WARN || vasprintf(&message, format, arguments) < 0)
        return 0;
    length = asprintf(&joined, "%s%s", libbpf_log, message);
    free(message);
    if (length < 0)
        return 0;
    strcpy(libbpf_log, joined + MAX(0, length - (int)sizeof(libbpf_log) + 1));
    free(joined);
    return 0;
}

static struct bpf_map *map_named(const struct probes *probes, const char *name)
{
    struct bpf_map *map = bpf_object__find_map_by_name(probes->object, name);

    if (!map)
        fail("load", ENOENT, name);
    return map;
}

struct bpf_map *probes_map_of_pair(const struct probes *probes, const char *pair,
                                   unsigned generation)
{
    char name[32];

    snprintf(name, sizeof(name), "%s_%u", pair, generation);
    return map_named(probes, name);
}

int probes_map(const struct probes *probes, const char *name)
{
    return bpf_map__fd(map_named(probes, name));
}

void probes_offer_entries(const struct probes *probes, const char *queue, const char *array)
{
    __u32 count = bpf_map__max_entries(map_named(probes, array));
    int offered = probes_map(probes, queue);

    for (__u32 entry = 1; entry < count; entry++)
        if (bpf_map_update_elem(offered, NULL, &entry, BPF_ANY))
            fail("map", errno, queue);
}

int probes_program(const struct probes *probes, const char *name)
{
    return bpf_program__fd(bpf_object__find_program_by_name(probes->object, name));
}

static bool try_array(__u32 flags)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = flags);
    int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, 4, 8, 1, &options);

    if (map < 0 && !flags)
        fail("bpf", map, "");
    return map >= 0 && !close(map);
}

/* Room for about 50 ms of stacks. Kernels before 5.8 have no such map, so it is made on demand. */
static void size_user_stacks(const struct probes *probes, bool wanted, unsigned per_second)
{
    struct bpf_map *ring = map_named(probes, "user_stacks");
    unsigned bytes = SMALLEST_RING_BYTES;

    while (bytes < LARGEST_RING_BYTES && bytes < per_second / 20 * sizeof(struct user_stack))
        bytes *= 2;
    bpf_map__set_autocreate(ring, wanted);
    bpf_map__set_max_entries(ring, bytes);
    bpf_map__set_autocreate(map_named(probes, "paces"), wanted);
}

static void size_pair(const struct probes *probes, const char *pair, unsigned entries)
{
    for (unsigned generation = 0; generation < 2; generation++)
        bpf_map__set_max_entries(probes_map_of_pair(probes, pair, generation), entries);
}

static unsigned entries_for(const struct options *options, unsigned wanted, unsigned fewest,
                            unsigned most)
{
    return options->map_entries ?: MIN(MAX(wanted, fewest), most);
}

/* Draining a map takes time for every entry that it could hold, so none is larger than a slice of
 * a second needs. Slices stay shorter where that would take too much of the kernel's memory. */
static void size_maps(const struct probes *probes, const struct options *options)
{
    unsigned per_second = sysconf(_SC_NPROCESSORS_ONLN) * options->frequency_hz;
    unsigned per_slice = per_second * MAX(options->slice_ms / 500., 1);
    unsigned call_rows = CALL_TOTALS_BYTES / sizeof(struct call_totals) / probes->possible_cpus;

    size_pair(probes, "samples", entries_for(options, per_slice, 1024, 32768));
    size_pair(probes, "sampled_stacks", entries_for(options, per_slice, 1024, 4096));
    size_pair(probes, "thunk_samples", entries_for(options, per_slice / 4, 256, 4096));
    size_pair(probes, "waits", entries_for(options, 2048 * probes->possible_cpus, 2048, 16384));
    size_pair(probes, "waiting_stacks",
              entries_for(options, 256 * probes->possible_cpus, 256, WAITING_STACKS_PER_SLICE));
    bpf_map__set_max_entries(
        map_named(probes, "calls"),
        MIN(MAX(MAX(call_rows, options->map_entries), FEWEST_CALL_ROWS), MAX_CALLS));
    size_user_stacks(probes, options->takes_user_stacks, per_second);
    if (probes->can_mmap)
        bpf_map__set_map_flags(map_named(probes, "threads"), BPF_F_MMAPABLE);
}

static void load_if(const struct probes *probes, const char *name, bool wanted)
{
    bpf_program__set_autoload(bpf_object__find_program_by_name(probes->object, name), wanted);
}

static void prepare_function_probes(const struct probes *probes, const struct options *options)
{
    static const struct {
        const char *name;
        unsigned needed_for;
    } programs[] = {
        {"on_kprobe", PROGRAMS_KPROBE},
        {"on_kretprobe", PROGRAMS_KPROBE},
        {"fentry_template", PROGRAMS_FENTRY},
        {"fexit_template", PROGRAMS_FENTRY},
        {"on_trial_signal", PROGRAMS_KPROBE | PROGRAMS_FENTRY},
        {"on_task_freed", PROGRAMS_KPROBE | PROGRAMS_FENTRY},
    };
    /* An LRU map sets 128 entries aside for each CPU. */
    unsigned requests = 4096 + 128 * probes->possible_cpus;
    unsigned rows = entries_for(options, 256 * probes->possible_cpus, 512, 4096);
    unsigned tasks = MIN(MAX(options->map_entries, TASKS_IN_PROBES), MAX_CHAINS);
    bool rpcs = options->protocols && probes->programs & PROGRAMS_KPROBE;

    for (size_t i = 0; i < COUNT(programs); i++)
        load_if(probes, programs[i].name, probes->programs & programs[i].needed_for);
    if (!probes->programs)
        return;
    bpf_map__set_max_entries(map_named(probes, "points"), 2 * MAX_POINTS);
    bpf_map__set_max_entries(map_named(probes, "chains"), tasks);
    bpf_map__set_max_entries(map_named(probes, "chain_numbers"), tasks);
    bpf_map__set_max_entries(map_named(probes, "free_chains"), tasks);
    bpf_map__set_max_entries(map_named(probes, "entry_stacks"),
                             options->map_entries ?: ENTRY_STACKS);
    bpf_map__set_max_entries(map_named(probes, "in_flight"), rpcs ? requests : 1);
    size_pair(probes, "functions", rows);
    size_pair(probes, "rpcs", rpcs ? rows : 1);
    size_pair(probes, "rpc_samples", rpcs ? RPC_SAMPLES_PER_SLICE : 1);
}

static int try_load(struct probes *probes, const struct options *options, bool task_btf)
{
    struct settings settings = {
        .has_task_btf = task_btf,
        .samples_by_nmi = !(options->disabled & FAST_CYCLES),
        .adopt_running_roots = options->roots_are_running,
        .adopt_kernel_threads = options->kernel_threads,
        .adopt_everything = options->everything,
        .may_lighten = probes->may_lighten,
        .may_poll = probes->can_poll,
        .takes_user_stacks = options->takes_user_stacks,
        .sample_period_ns = NS_PER_SECOND / options->frequency_hz,
        .job = probes->job,
    };
    LIBBPF_OPTS(bpf_object_open_opts, opening, .btf_custom_path = options->btf_file);
    struct stat namespace;
    int error;

    if (stat("/proc/self/ns/pid", &namespace))
        fail("proc", errno, "/proc/self/ns/pid");
    settings.pid_namespace = namespace.st_ino;
    calls_fill_kinds(settings.call_kinds);

    libbpf_log[0] = '\0';
    probes->object = bpf_object__open_mem(probe_object, probe_object_end - probe_object, &opening);
    if (!probes->object)
        fail("load", errno, libbpf_log);
    size_maps(probes, options);
    prepare_function_probes(probes, options);
    load_if(probes, "on_exec", probes->job.is_followed);
    load_if(probes, "on_sys_count", probes->may_lighten);
    load_if(probes, "on_sys_enter", !options->is_light);
    load_if(probes, "on_sys_exit", !options->is_light);
    load_if(probes, "on_poll", probes->can_poll);
    load_if(probes, "on_polled_exit", probes->can_poll);
    error = bpf_map__set_initial_value(map_named(probes, ".rodata.settings"), &settings,
                                       sizeof(settings));
    if (!error)
        error = bpf_object__load(probes->object);
    if (error)
        bpf_object__close(probes->object);
    return error;
}

static int load_best(struct probes *probes, const struct options *options)
{
    int error;

    if (!(options->disabled & FAST_TASK_BTF) && !try_load(probes, options, true))
        return 0;
    error = try_load(probes, options, false);
    if (!error)
        stream_fallback("task-btf");
    return error;
}

void probes_check_access(const struct options *options)
{
    /* Before Linux 5.11, maps count as locked memory. */
    const struct rlimit unlimited = {RLIM_INFINITY, RLIM_INFINITY};

    setrlimit(RLIMIT_MEMLOCK, &unlimited);
    libbpf_set_print(keep_warning);
    try_array(0);
    if (!options->btf_file && access(KERNEL_BTF, R_OK))
        fail("btf", errno, KERNEL_BTF);
}

void probes_load(struct probes *probes, const struct options *options, unsigned programs)
{
    int error;

    *probes = (struct probes){
        .possible_cpus = libbpf_num_possible_cpus(),
        .programs = programs,
        .may_lighten = options->is_light || options->budget_ppm,
        .can_mmap = !(options->disabled & FAST_MMAP) && try_array(BPF_F_MMAPABLE),
        .can_batch = !(options->disabled & FAST_BATCH),
        .job = {.is_followed = options->follows_job, .uid = options->job_uid},
    };
    if (probes->job.is_followed) {
        job_find_cgroup(&probes->job);
        job_stream(&probes->job);
    }
    if (probes->possible_cpus < 1)
        fail("proc", probes->possible_cpus, "/sys/devices/system/cpu/possible");
    if (!probes->can_mmap)
        stream_fallback("mmap");
    if (!probes->can_batch)
        stream_fallback("batch");
    probes->can_poll = probes->may_lighten && !(options->disabled & FAST_TASK_ITERATOR);
    error = load_best(probes, options);
    if (error && probes->can_poll) {
        probes->can_poll = false;
        error = load_best(probes, options);
    }
    if (probes->may_lighten && !probes->can_poll)
        stream_fallback("task-iterator");
    if (error && programs) {
        fputs(libbpf_log, stderr);
        probes->programs = 0;
        error = load_best(probes, options);
    }
    if (error)
        fail("load", error, libbpf_log);
}

static struct bpf_link **link_of(struct probes *probes, const char *name)
{
    struct bpf_program *program;
    size_t at = 0;

    bpf_object__for_each_program(program, probes->object)
    {
        if (at < COUNT(probes->links) && !strcmp(bpf_program__name(program), name))
            return &probes->links[at];
        at++;
    }
    fail("attach", ENOENT, name);
}

int probes_attach_one(struct probes *probes, const char *name)
{
    struct bpf_link **link = link_of(probes, name);

    *link = *link ?: bpf_program__attach(bpf_object__find_program_by_name(probes->object, name));
    if (!*link)
        fail("attach", errno, libbpf_log);
    return bpf_link__fd(*link);
}

/* Exits before entries, so that no call is seen to start and never end. */
static const char *const attaching_order[] = {"on_task_freed", "on_switch", "on_waking",
                                              "on_new_task",   "on_rename", "on_sys_exit",
                                              "on_sys_enter",  "on_exec"};

void probes_attach(struct probes *probes)
{
    for (size_t i = 0; i < COUNT(attaching_order); i++)
        if (probes_program(probes, attaching_order[i]) >= 0)
            probes_attach_one(probes, attaching_order[i]);
}

void probes_detach_one(struct probes *probes, const char *name)
{
    struct bpf_link **link = link_of(probes, name);

    bpf_link__destroy(*link);
    *link = NULL;
}

void probes_detach(struct probes *probes)
{
    struct bpf_program *program;

    for (size_t i = COUNT(attaching_order); i--;)
        probes_detach_one(probes, attaching_order[i]);
    bpf_object__for_each_program(program, probes->object)
    {
        probes_detach_one(probes, bpf_program__name(program));
    }
}

void probes_add_root(const struct probes *probes, pid_t pid, uid_t owner)
{
    if (bpf_map_update_elem(probes_map(probes, "roots"), &pid, &owner, BPF_ANY))
        fail("map", errno, "roots");
}
