#include "windows.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "clock.h"
#include "stream.h"

#define SLICE_PER_WINDOW 200
/* A shorter one would be mostly the collector going to sleep and waking again. */
#define SHORTEST_WINDOW_NS 500000
#define NEVER UINT64_MAX

static void set_open(struct windows *windows, bool is_open)
{
    __u32 first = 0;

    windows->state.is_open = is_open;
    if (bpf_map_update_elem(probes_map(windows->probes, "window"), &first, &windows->state, 0))
        fail("map", errno, "window");
}

void windows_open(struct windows *windows)
{
    if (!windows->probes->is_light)
        return;
    /* Attaching takes a while, and has effect at some moment within it. The flag is exact. */
    probes_attach_one(windows->probes, "on_sys_count");
    set_open(windows, true);
}

void windows_init(struct windows *windows, struct probes *probes)
{
    __u32 first = 0;

    *windows = (struct windows){.probes = probes, .due_ns = NEVER};
    if (!probes->is_light)
        return;
    windows_open(windows);
    /* This syscall shows the probe where registers are saved, if no other has. */
    if (bpf_map_lookup_elem(probes_map(probes, "window"), &first, &windows->state))
        fail("map", errno, "window");
    set_open(windows, false);
    probes_detach_latest(probes);
}

void windows_plan(struct windows *windows, uint64_t end_ns)
{
    uint64_t now_ns = monotonic_ns(), left_ns = end_ns > now_ns ? end_ns - now_ns : 0;

    if (!windows->probes->is_light)
        return;
    windows->open_ns = 0;
    windows->length_ns = MAX(left_ns / SLICE_PER_WINDOW, SHORTEST_WINDOW_NS);
    windows->due_ns = now_ns + drand48() * (left_ns - MIN(windows->length_ns, left_ns));
}

uint64_t windows_take_if_due(struct windows *windows)
{
    struct timespec length = timespec_of(windows->length_ns);
    uint64_t start_ns;

    if (monotonic_ns() < windows->due_ns)
        return windows->due_ns;
    windows_open(windows);
    start_ns = monotonic_ns();
    nanosleep(&length, NULL);
    set_open(windows, false);
    windows->open_ns += monotonic_ns() - start_ns;
    probes_detach_latest(windows->probes);
    return windows->due_ns = NEVER;
}

void windows_stream_slice(struct windows *windows, unsigned slice)
{
    if (!windows->probes->is_light)
        return;
    stream_begin("window");
    stream_number(slice);
    stream_number(windows->open_ns);
    stream_end();
    windows->open_ns = 0;
}
