#include "light.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "clock.h"
#include "stream.h"

#define SLICE_PER_WINDOW 200
/* A shorter one would be mostly the collector going to sleep and waking again. */
#define SHORTEST_WINDOW_NS 500000
#define NEVER UINT64_MAX

static void publish(const struct light *light)
{
    __u32 first = 0;

    if (bpf_map_update_elem(probes_map(light->probes, "lightness"), &first, &light->state, 0))
        fail("map", errno, "lightness");
}

static void open_window(struct light *light)
{
    /* Attaching takes a while, and has effect at some moment within it. The flag is exact. */
    probes_attach_one(light->probes, "on_sys_count");
    light->state.window_is_open = true;
    publish(light);
}

/* Returns when it closed. */
static uint64_t close_window(struct light *light)
{
    uint64_t closed_ns;

    light->state.window_is_open = false;
    publish(light);
    closed_ns = monotonic_ns();
    probes_detach_one(light->probes, "on_sys_count");
    return closed_ns;
}

void light_init(struct light *light, struct probes *probes)
{
    __u32 first = 0;

    *light = (struct light){.probes = probes, .window_due_ns = NEVER};
    if (!probes->may_lighten)
        return;
    open_window(light);
    /* This syscall shows the probe where registers are saved, if no other has. */
    if (bpf_map_lookup_elem(probes_map(probes, "lightness"), &first, &light->state))
        fail("map", errno, "lightness");
    close_window(light);
}

void light_begin_windows(struct light *light)
{
    probes_detach_one(light->probes, "on_sys_enter");
    probes_detach_one(light->probes, "on_sys_exit");
    light->state.has_windows = true;
    publish(light);
}

void light_begin_polling(struct light *light)
{
    light->iterator = probes_attach_one(light->probes, "on_poll");
    probes_detach_one(light->probes, "on_waking");
    probes_attach_one(light->probes, "on_polled_exit");
    light->state.is_polled = true;
    probes_detach_one(light->probes, "on_switch");
    publish(light);
    light_poll(light);
    stream_begin("polled");
    stream_end();
}

void light_plan_window(struct light *light, uint64_t end_ns)
{
    uint64_t now_ns = monotonic_ns(), left_ns = end_ns > now_ns ? end_ns - now_ns : 0;

    if (!light->state.has_windows)
        return;
    light->open_ns = 0;
    light->window_ns = MAX(left_ns / SLICE_PER_WINDOW, SHORTEST_WINDOW_NS);
    light->window_due_ns = now_ns + drand48() * (left_ns - MIN(light->window_ns, left_ns));
}

uint64_t light_take_window_if_due(struct light *light)
{
    struct timespec length = timespec_of(light->window_ns);
    uint64_t start_ns;

    if (monotonic_ns() < light->window_due_ns)
        return light->window_due_ns;
    open_window(light);
    start_ns = monotonic_ns();
    nanosleep(&length, NULL);
    light->open_ns += close_window(light) - start_ns;
    return light->window_due_ns = NEVER;
}

void light_open_window(struct light *light)
{
    if (light->state.has_windows)
        open_window(light);
}

void light_poll(const struct light *light)
{
    int tasks;
    char nothing;

    if (!light->state.is_polled)
        return;
    /* Reading runs the program for every task. It writes no output. */
    tasks = bpf_iter_create(light->iterator);
    if (tasks < 0 || read(tasks, &nothing, 1) < 0)
        fail("poll", errno, "");
    close(tasks);
}

void light_stream_slice(struct light *light, unsigned slice, uint64_t length_ns)
{
    if (!light->probes->may_lighten)
        return;
    stream_begin("window");
    stream_number(slice);
    stream_number(light->state.has_windows ? light->open_ns : length_ns);
    stream_number(!light->state.has_windows);
    stream_end();
    light->open_ns = 0;
}
