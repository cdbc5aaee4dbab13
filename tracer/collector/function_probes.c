#include "function_probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch.h"
#include "clock.h"
#include "counters.h"
#include "fentry.h"
#include "function_rows.h"
#include "kprobes.h"
#include "rpc_hooks.h"
#include "stream.h"
#include "memory.h"

/* More than reading the two clocks can be out by. */
#define CLOCK_STEP_NS 100000

/* Each mechanism also probes one little-used syscall, on which the collector can experiment. */
static const char *const canaries[MECHANISMS] = {SYSCALL_PREFIX "tkill", SYSCALL_PREFIX "tgkill"};

static void signal_through_canary(enum mechanism mechanism, pid_t pid, int signal)
{
    if (mechanism == BY_KPROBE)
        syscall(SYS_tkill, pid, signal);
    else
        syscall(SYS_tgkill, pid, pid, signal);
}

void function_probes_hit_canary(enum mechanism mechanism)
{
    signal_through_canary(mechanism, 0, 0); /* refused at once */
}

static void publish(const struct function_probes *functions)
{
    __u32 first = 0;

    if (bpf_map_update_elem(probes_map(functions->probes, "control"), &first, &functions->control,
                            BPF_ANY))
        fail("map", errno, "control");
}

static bool wants_fentry(const struct site *site, const struct options *options)
{
    return !(options->disabled & FAST_FENTRY) && site->point.function && fentry_may_attach(site);
}

static struct site *add_canary(struct points *points, const struct symbols *symbols,
                               enum mechanism mechanism)
{
    struct site *site = points_add_exact(points, symbols, "", canaries[mechanism]);

    if (site && !site->point.function)
        site->point.function = ++points->last_function;
    return site;
}

unsigned function_probes_plan(struct function_probes *functions, const struct symbols *symbols,
                              const struct options *options)
{
    struct points *points = &functions->points;
    unsigned programs = 0;

    functions->no_kprobes = kprobes_open(!(options->disabled & FAST_SHARED_EVENTS));
    if (options->disabled & FAST_KPROBES)
        functions->no_kprobes = "kprobes-off";
    functions->protocols = options->protocols;
    points_find_requested(points, symbols, options);
    for (enum protocol protocol = PROTOCOL_LUSTRE; protocol <= PROTOCOL_NFS; protocol++) {
        const char *missing;

        if (!(options->protocols & 1u << protocol))
            continue;
        missing = functions->no_kprobes
                      ? "rpc-kprobes"
                      : rpc_hooks_add(points, symbols, protocol, &functions->control);
        if (missing)
            stream_fallback(missing);
    }
    if (!points->count)
        return 0;
    points_find_twins(points, symbols);
    for (size_t i = 0; i < points->count; i++)
        if (!points->sites[i].point.hook && wants_fentry(&points->sites[i], options))
            programs |= PROGRAMS_FENTRY;
    if (programs)
        functions->canaries[BY_FENTRY] = add_canary(points, symbols, BY_FENTRY);
    if (!functions->no_kprobes) {
        functions->canaries[BY_KPROBE] = add_canary(points, symbols, BY_KPROBE);
        programs |= PROGRAMS_KPROBE;
    }
    return programs;
}

/* The outermost frame of a stack that is taken beneath a canary. */
static uint64_t outermost_frame(const struct probes *probes, enum mechanism mechanism)
{
    struct stack_trial trial = {.pid = getpid()};
    int map = probes_map(probes, "stack_trial");
    __u32 first = 0;

    bpf_map_update_elem(map, &first, &trial, BPF_ANY);
    signal_through_canary(mechanism, getpid(), SIGURG); /* which is ignored */
    bpf_map_lookup_elem(map, &first, &trial);
    return trial.outermost_frame;
}

static const char *attach_kprobe(struct function_probes *functions, struct site *site)
{
    static const int offsets[] = {KPROBE_OFFSETS};
    int error;

    for (size_t i = 0; i < COUNT(offsets); i++) {
        struct cached_point at = {.address = site->address + offsets[i], .point = site->point};
        __u32 place = CACHE_PLACE(at.address);

        if (bpf_map_update_elem(probes_map(functions->probes, "points"), &at.address, &at.point,
                                0) ||
            bpf_map_update_elem(probes_map(functions->probes, "cached_points"), &place, &at, 0))
            fail("map", errno, "points");
    }
    /* A return with no entry is harmless; an entry with no return would be a loss. */
    error = site->point.function ? kprobes_define(site, KPROBE_RETURN) : 0;
    if (!error)
        error = kprobes_define(site, KPROBE_ENTRY);
    if (!error)
        site->mechanism = BY_KPROBE;
    return error == EPERM || error == EACCES ? "tracefs-denied" : "not-traceable";
}

static void attach_sites(struct function_probes *functions, const struct options *options)
{
    struct points *points = &functions->points;
    unsigned loaded = functions->probes->programs;

    for (struct site *site = points->sites; site < points->sites + points->count; site++) {
        bool needs_kprobe = site->point.hook || site == functions->canaries[BY_KPROBE];

        site->refusal = functions->no_kprobes ?: "not-loaded";
        if (loaded & PROGRAMS_FENTRY && !needs_kprobe && wants_fentry(site, options) &&
            fentry_attach(functions->probes, site))
            site->mechanism = BY_FENTRY;
        else if (loaded & PROGRAMS_KPROBE &&
                 (site->request || site != functions->canaries[BY_FENTRY]))
            site->refusal = attach_kprobe(functions, site);
    }
    for (enum mechanism mechanism = 0; mechanism < MECHANISMS; mechanism++)
        if (functions->canaries[mechanism] &&
            functions->canaries[mechanism]->mechanism != mechanism)
            functions->canaries[mechanism] = NULL;
}

static void enable_kprobes(const struct function_probes *functions, enum kprobe_kind kind)
{
    static const char *const programs[] = {"on_kprobe", "on_kretprobe"};

    if (functions->probes->programs & PROGRAMS_KPROBE)
        kprobes_enable(kind, probes_program(functions->probes, programs[kind]));
}

/* A probe can attach and never run, as when kprobes or ftrace are switched off for the machine. */
static bool fires(const struct function_probes *functions, enum mechanism mechanism)
{
    enum hit_kind entry = mechanism == BY_KPROBE ? HIT_KPROBE : HIT_FENTRY;
    struct control seen = {};
    __u32 first = 0;

    function_probes_hit_canary(mechanism);
    bpf_map_lookup_elem(probes_map(functions->probes, "control"), &first, &seen);
    return seen.has_fired[entry] && seen.has_fired[entry + 1] &&
           (mechanism != BY_KPROBE || kprobes_are_all_listed());
}

static void withdraw(struct function_probes *functions, enum mechanism mechanism, const char *why)
{
    struct points *points = &functions->points;

    for (struct site *site = points->sites; site < points->sites + points->count; site++) {
        if (site->mechanism == mechanism) {
            site->mechanism = UNATTACHED;
            site->refusal = why;
        }
    }
    functions->canaries[mechanism] = NULL;
    if (mechanism == BY_KPROBE)
        kprobes_remove();
    else
        fentry_detach();
}

static bool lacks_a_hook(const struct points *points)
{
    for (size_t i = 0; i < points->count; i++)
        if (points->sites[i].point.hook && points->sites[i].mechanism == UNATTACHED)
            return true;
    return false;
}

void function_probes_attach(struct function_probes *functions, struct probes *probes,
                            const struct options *options)
{
    struct bpf_link *trial = NULL;
    uint64_t whole = 0;

    functions->probes = probes;
    if (probes->programs) {
        probes_offer_entries(probes, "free_chains", "chains");
        trial = bpf_program__attach(
            bpf_object__find_program_by_name(probes->object, "on_trial_signal"));
        whole = outermost_frame(probes, BY_KPROBE);
    }
    attach_sites(functions, options);
    for (enum kprobe_kind kind = 0; kind < KPROBE_KINDS; kind++)
        enable_kprobes(functions, kind);
    kprobes_end_setup();
    for (enum mechanism mechanism = 0; mechanism < MECHANISMS; mechanism++)
        if (functions->canaries[mechanism] && !fires(functions, mechanism))
            withdraw(functions, mechanism, "silent");
    if (lacks_a_hook(&functions->points))
        stream_fallback("rpc-hooks");
    if (functions->canaries[BY_FENTRY] && outermost_frame(probes, BY_FENTRY) != whole)
        stream_fallback("fexit-stacks");
    if (functions->canaries[BY_KPROBE] && (!whole || outermost_frame(probes, BY_KPROBE) != whole)) {
        functions->control.joins_stacks = true;
        stream_fallback("joined-stacks");
    }
    bpf_link__destroy(trial);
    points_stream(&functions->points);
}

/* A delay between the two readings can only make it too small. */
static int64_t wall_clock_lead_ns(void)
{
    int64_t lead_ns = INT64_MIN;

    for (int try = 0; try < 3; try++) {
        int64_t wall_ns = clock_ns(CLOCK_REALTIME), monotonic = monotonic_ns();

        lead_ns = MAX(lead_ns, wall_ns - monotonic);
    }
    return lead_ns;
}

void function_probes_start(struct function_probes *functions)
{
    counters_stream(functions->protocols, "before");
    functions->control.wall_clock_lead_ns = wall_clock_lead_ns();
    function_probes_resume(functions);
}

/* Says whether the time of day was set since the last call, and tells the probes if so. */
static bool follow_wall_clock(struct function_probes *functions)
{
    int64_t lead_ns = wall_clock_lead_ns();

    if (llabs(lead_ns - (int64_t)functions->control.wall_clock_lead_ns) < CLOCK_STEP_NS)
        return false;
    functions->control.wall_clock_lead_ns = lead_ns;
    publish(functions);
    stream_fallback("clock-set");
    return true;
}

void function_probes_stream_slice(struct function_probes *functions, unsigned slice)
{
    if (!functions->probes->programs)
        return;
    /* The next slice is ending now, and queued requests carry the old time into the one after. */
    if (functions->protocols & 1u << PROTOCOL_LUSTRE && follow_wall_clock(functions))
        functions->first_slice_with_queues = slice + 3;
    function_rows_stream_slice(&functions->points, functions->probes, slice,
                               slice >= functions->first_slice_with_queues);
}

void function_probes_stop(struct function_probes *functions)
{
    functions->control.counting = false;
    publish(functions);
    counters_stream(functions->protocols, "after");
    if (!functions->probes->programs)
        return;
    stream_loss("function_hits", kprobes_missed(false) + fentry_skipped_runs());
    stream_loss("return_probes", kprobes_missed(true));
}

void function_probes_resume(struct function_probes *functions)
{
    functions->control.counting = true;
    publish(functions);
}

void function_probes_detach(void)
{
    fentry_detach();
    kprobes_remove();
}

bool function_probes_are_attached(const struct function_probes *functions)
{
    for (size_t i = 0; i < functions->points.count; i++)
        if (functions->points.sites[i].mechanism != UNATTACHED)
            return true;
    return false;
}

void function_probes_give_up(struct function_probes *functions)
{
    functions->control.counting = false;
    publish(functions);
    for (enum mechanism mechanism = 0; mechanism < MECHANISMS; mechanism++)
        withdraw(functions, mechanism, "shed");
}
