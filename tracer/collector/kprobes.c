#include "kprobes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"
#include "stream.h"
#include "table.h"
#include "memory.h"

#define PREFIX "kptiprof_"
/* The kernel's default is about two per CPU, and every sleeping caller holds one. */
#define FEWEST_INSTANCES 1024
#define MOST_INSTANCES 4096

/* From Linux 5.4 one event can hold many probes. Closing an event takes tens of milliseconds. */
struct event {
    enum kprobe_kind kind;
    bool is_shared;
    int handle;
    char *first_place;
};

/* Static, so that the events can be removed at exit. */
static struct {
    int folder, definitions;
    char group[48];
    bool share_events, sharing_is_proved;
    struct event events[2 * MAX_POINTS];
    size_t count, probes;
} tracefs = {.folder = -1};

static FILE *open_text(const char *name)
{
    int file = openat(tracefs.folder, name, O_RDONLY | O_CLOEXEC);

    return file < 0 ? NULL : fdopen(file, "r");
}

static int command(const char *text)
{
    return write(tracefs.definitions, text, strlen(text)) < 0 ? errno : 0;
}

static int open_group(const char *group)
{
    char name[64];

    snprintf(name, sizeof(name), "events/%s", group);
    return openat(tracefs.folder, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* A live collector holds a lock on its group's folder. */
static bool is_held(const char *group)
{
    int folder = open_group(group);
    bool held = folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;

    if (folder >= 0)
        close(folder);
    return held;
}

/* Of an event that is in use, the kernel removes every probe but the last, and then refuses. */
static int remove_event(const char *group, unsigned number)
{
    char text[128];

    snprintf(text, sizeof(text), "-:%s/%s_%u\n", group, group, number);
    return command(text);
}

/* A collector of release 1.0.0 takes no lock. It keeps its entry probes open, but not always its
 * return probes, so those are left over only if no entry probe resists removal. */
static void remove_leftovers_of(char type, struct table *live_groups)
{
    FILE *list = open_text("kprobe_events");
    char *text = NULL, *rest, group[48];
    unsigned id, number;
    size_t size = 0;

    if (!list)
        return;
    if (getdelim(&text, &size, '\0', list) > 0) {
        for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
            if (line[0] != type ||
                sscanf(line, "%*[^:]:" PREFIX "%x/" PREFIX "%*x_%u", &id, &number) != 2 ||
                table_get(live_groups, id + 1ULL))
                continue;
            snprintf(group, sizeof(group), PREFIX "%08x", id);
            if (is_held(group) || remove_event(group, number) == EBUSY)
                table_set(live_groups, id + 1ULL, true);
        }
    }
    free(text);
    fclose(list);
}

static void remove_leftovers(void)
{
    struct table live_groups = {};

    remove_leftovers_of('p', &live_groups);
    remove_leftovers_of('r', &live_groups);
    table_clear(&live_groups);
}

const char *kprobes_open(bool share_events)
{
    static const char *const places[] = {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"};
    const char *refusal = "no-tracefs";

    for (size_t i = 0; i < COUNT(places) && tracefs.folder < 0; i++) {
        int folder = open(places[i], O_PATH | O_DIRECTORY | O_CLOEXEC);

        if (folder < 0)
            continue;
        /* Never O_TRUNC, which would remove everybody's probes. */
        tracefs.definitions = openat(folder, "kprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
        if (tracefs.definitions >= 0) {
            tracefs.folder = folder;
            break;
        }
        if (errno != ENOENT)
            refusal = "tracefs-denied";
        else if (!faccessat(folder, "events", F_OK, 0))
            refusal = "no-kprobes";
        close(folder);
    }
    if (tracefs.folder < 0)
        return access("/sys/bus/event_source/devices/kprobe", F_OK) ? "no-kprobes" : refusal;
    tracefs.share_events = share_events;
    /* A pid alone is not unique across containers. */
    snprintf(tracefs.group, sizeof(tracefs.group), PREFIX "%08x",
             (unsigned)hash_step(getpid(), monotonic_ns()));
    flock(tracefs.definitions, LOCK_EX);
    remove_leftovers();
    atexit(kprobes_remove);
    return NULL;
}

void kprobes_end_setup(void)
{
    if (tracefs.folder < 0)
        return;
    if (tracefs.count && flock(open_group(tracefs.group), LOCK_SH))
        fail("kprobe", errno, tracefs.group);
    flock(tracefs.definitions, LOCK_UN);
}

static int define_in(size_t number, enum kprobe_kind kind, const char *place)
{
    long instances = 256 * sysconf(_SC_NPROCESSORS_ONLN);
    char type[16] = "p", *text;
    int error;

    if (kind != KPROBE_ENTRY)
        snprintf(type, sizeof(type), "r%d",
                 (int)MIN(MAX(instances, FEWEST_INSTANCES), MOST_INSTANCES));
    if (asprintf(&text, "%s:%s/%s_%zu %s\n", type, tracefs.group, tracefs.group, number, place) < 0)
        fail("memory", ENOMEM, "");
    error = command(text);
    free(text);
    return error;
}

static int define_alone(enum kprobe_kind kind, const char *place, bool is_shared)
{
    int error = define_in(tracefs.count, kind, place);

    if (error)
        return error;
    tracefs.events[tracefs.count++] = (struct event){kind, is_shared, -1, copy_text(place)};
    tracefs.probes++;
    return 0;
}

bool kprobes_are_all_listed(void)
{
    FILE *list = tracefs.probes ? open_text("kprobe_events") : NULL;
    size_t listed = 0, size = 0;
    char *line = NULL;

    if (!list)
        return !tracefs.probes;
    while (getline(&line, &size, list) > 0)
        listed += strstr(line, tracefs.group) != NULL;
    free(line);
    fclose(list);
    return listed == tracefs.probes;
}

/* Older kernels, RHEL 8's among them, report success and replace the event's earlier probe. */
static int add_to_event(size_t number, const char *place)
{
    int error = define_in(number, tracefs.events[number].kind, place);

    if (error)
        return error;
    tracefs.probes++;
    if (tracefs.sharing_is_proved || (tracefs.sharing_is_proved = kprobes_are_all_listed()))
        return 0;
    tracefs.probes--;
    /* All of them, in order: the latest probe at a place runs first, and an entry probe must see
     * the caller before the return probe hides it. */
    for (size_t i = 0; i < tracefs.count; i++)
        if ((error = define_in(i, tracefs.events[i].kind, tracefs.events[i].first_place)))
            fail("kprobe", error, tracefs.events[i].first_place);
    return EEXIST;
}

int kprobes_define(const struct site *site, enum kprobe_kind kind)
{
    char place[1024];

    /* Probes that are given by address cannot share an event: the kernel takes them for equal. */
    if (*site->module ? site->has_twin_here : site->has_twin_anywhere) {
        snprintf(place, sizeof(place), "0x%llx", (unsigned long long)site->address);
        return define_alone(kind, place, false);
    }
    snprintf(place, sizeof(place), "%s%s%s", site->module, *site->module ? ":" : "", site->symbol);
    for (size_t i = 0; i < tracefs.count && tracefs.share_events; i++) {
        if (tracefs.events[i].kind == kind && tracefs.events[i].is_shared) {
            int error = add_to_event(i, place);

            if (error != EEXIST && error != EBUSY)
                return error;
            tracefs.share_events = false;
            stream_fallback("shared-events");
        }
    }
    return define_alone(kind, place, tracefs.share_events);
}

static int open_event(size_t number)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_TRACEPOINT, .size = sizeof(attributes)};
    char name[160];
    FILE *id;

    snprintf(name, sizeof(name), "events/%s/%s_%zu/id", tracefs.group, tracefs.group, number);
    id = open_text(name);
    if (!id || fscanf(id, "%llu", &attributes.config) != 1)
        fail("kprobe", errno, name);
    fclose(id);
    /* The program runs on every CPU, whichever one the event is opened on. */
    return syscall(SYS_perf_event_open, &attributes, -1, sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC);
}

void kprobes_enable(enum kprobe_kind kind, int program)
{
    for (size_t i = 0; i < tracefs.count; i++) {
        struct event *event = &tracefs.events[i];

        if (event->kind != kind || event->handle >= 0)
            continue;
        event->handle = open_event(i);
        if (event->handle < 0 || ioctl(event->handle, PERF_EVENT_IOC_SET_BPF, program))
            fail("kprobe", errno, "");
    }
}

static void disable(enum kprobe_kind kind)
{
    for (size_t i = 0; i < tracefs.count; i++) {
        if (tracefs.events[i].kind == kind && tracefs.events[i].handle >= 0) {
            close(tracefs.events[i].handle);
            tracefs.events[i].handle = -1;
        }
    }
}

uint64_t kprobes_missed(bool returns)
{
    FILE *profile = tracefs.count ? open_text("kprobe_profile") : NULL;
    unsigned long long missed, total = 0;
    char name[256];

    if (!profile)
        return 0;
    while (fscanf(profile, "%255s %*u %llu", name, &missed) == 2) {
        size_t length = strlen(tracefs.group), number;

        if (!strncmp(name, tracefs.group, length) && sscanf(name + length, "_%zu", &number) == 1 &&
            number < tracefs.count && (tracefs.events[number].kind != KPROBE_ENTRY) == returns)
            total += missed;
    }
    fclose(profile);
    return total;
}

void kprobes_remove(void)
{
    for (enum kprobe_kind kind = 0; kind < KPROBE_KINDS; kind++)
        disable(kind);
    while (tracefs.count) {
        remove_event(tracefs.group, --tracefs.count);
        free(tracefs.events[tracefs.count].first_place);
    }
}
