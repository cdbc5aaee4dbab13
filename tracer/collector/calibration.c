#include "calibration.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"
#include "stream.h"
#include "task_mitigations.h"

#define BATCHES 101
#define BATCH_NS 100000
#define FEWEST_STEPS 8
#define TIMED_SAMPLES 15
/* A slow machine, such as an emulated one, needs time between its samples to get anything done. */
#define SHORTEST_PERIOD_NS 200000
#define SYSCALLS_PER_PERIOD 400
/* Few enough for any TLB, and a line apart so that they share no cache set. */
#define TOUCHED_PAGES 32
#define TOUCH_STRIDE (4096 + 64)

struct timings {
    uint64_t syscall_ps, switch_ps, canary_ps[MECHANISMS], sample_ns, refill_ps;
};

struct request {
    enum {
        TIME_LOOPS,
        TIME_SAMPLES,
        TIME_REFILL
    } what;
    uint64_t period_ns;
};

struct pipes {
    int out[2], back[2];
};

static void null_syscall(const struct pipes *pipes)
{
    (void)pipes;
    syscall(SYS_getppid);
}

static void kprobed_syscall(const struct pipes *pipes)
{
    (void)pipes;
    function_probes_hit_canary(BY_KPROBE);
}

static void fentry_syscall(const struct pipes *pipes)
{
    (void)pipes;
    function_probes_hit_canary(BY_FENTRY);
}

static void touch_pages(const struct pipes *pipes)
{
    static volatile char pages[TOUCHED_PAGES * TOUCH_STRIDE];

    (void)pipes;
    for (size_t at = 0; at < sizeof(pages); at += TOUCH_STRIDE)
        pages[at] += 1;
}

static void syscall_and_touch(const struct pipes *pipes)
{
    null_syscall(pipes);
    touch_pages(pipes);
}

static void round_trip(const struct pipes *pipes)
{
    char token = 0;

    if (write(pipes->out[1], &token, 1) != 1 || read(pipes->back[0], &token, 1) != 1)
        _exit(1);
}

static uint64_t batch_ns(void (*step)(const struct pipes *), const struct pipes *pipes,
                         unsigned steps)
{
    uint64_t start = monotonic_ns();

    for (unsigned i = 0; i < steps; i++)
        step(pipes);
    return monotonic_ns() - start;
}

/* The median of many short batches, which leaves out interrupts and preemption. */
static uint64_t step_ps(void (*step)(const struct pipes *), const struct pipes *pipes)
{
    uint64_t batches[BATCHES];
    unsigned steps = FEWEST_STEPS;

    batch_ns(step, pipes, 8 * FEWEST_STEPS); /* warms up, past the calls that are always timed */
    while (batch_ns(step, pipes, steps) < BATCH_NS)
        steps *= 2;
    for (int i = 0; i < BATCHES; i++)
        batches[i] = batch_ns(step, pipes, steps);
    qsort(batches, BATCHES, sizeof(*batches), ascending_ns);
    return 1000 * batches[BATCHES / 2] / steps;
}

/* Samples interrupt a loop that reads the clock, and are its longest gaps. */
static uint64_t interruption_ns(uint64_t period_ns)
{
    uint64_t longest[TIMED_SAMPLES] = {}, last = monotonic_ns(), shortest = UINT64_MAX;

    for (uint64_t end = last + (TIMED_SAMPLES + 1) * period_ns, now; last < end; last = now) {
        now = monotonic_ns();
        shortest = MIN(shortest, now - last);
        if (now - last > longest[0]) {
            longest[0] = now - last;
            qsort(longest, TIMED_SAMPLES, sizeof(*longest), ascending_ns);
            now = monotonic_ns();
        }
    }
    return MAX(longest[TIMED_SAMPLES / 2], shortest) - shortest;
}

static void start_echo(struct pipes *pipes)
{
    char token;
    pid_t echo;

    if (pipe(pipes->out) || pipe(pipes->back) || (echo = fork()) < 0)
        _exit(1);
    if (echo) {
        close(pipes->back[1]);
        return;
    }
    close(pipes->out[1]);
    while (read(pipes->out[0], &token, 1) == 1 && write(pipes->back[1], &token, 1) == 1)
        ;
    _exit(0);
}

static struct timings time_loops(const struct function_probes *functions, const struct pipes *pipes)
{
    struct timings timings = {.syscall_ps = step_ps(null_syscall, pipes)};

    if (functions->canaries[BY_KPROBE])
        timings.canary_ps[BY_KPROBE] = step_ps(kprobed_syscall, pipes);
    if (functions->canaries[BY_FENTRY])
        timings.canary_ps[BY_FENTRY] = step_ps(fentry_syscall, pipes);
    timings.switch_ps = step_ps(round_trip, pipes) / 2;
    return timings;
}

/* How much longer it takes to touch a page once a syscall has come between. */
static uint64_t refill_ps(void)
{
    uint64_t apart_ps = step_ps(null_syscall, NULL) + step_ps(touch_pages, NULL);
    uint64_t together_ps = step_ps(syscall_and_touch, NULL);

    return (MAX(together_ps, apart_ps) - apart_ps) / TOUCHED_PAGES;
}

/* Answers each request from the collector with one set of timings. */
static _Noreturn void serve(int channel, const struct function_probes *functions,
                            unsigned mitigations)
{
    cpu_set_t *here = CPU_ALLOC(sched_getcpu() + CPU_SETSIZE);
    size_t size = CPU_ALLOC_SIZE(sched_getcpu() + CPU_SETSIZE);
    struct pipes pipes;
    struct request request;

    CPU_ZERO_S(size, here);
    CPU_SET_S(sched_getcpu(), size, here);
    if (sched_setaffinity(0, size, here) || task_mitigations_enable(mitigations) ||
        read(channel, &request, sizeof(request)) <= 0)
        _exit(1);
    /* The probes start to follow a root when it is renamed. */
    prctl(PR_SET_NAME, "kptiprof-calib");
    start_echo(&pipes);
    do {
        struct timings timings = {};

        if (request.what == TIME_LOOPS)
            timings = time_loops(functions, &pipes);
        else if (request.what == TIME_SAMPLES)
            timings.sample_ns = interruption_ns(request.period_ns);
        else
            timings.refill_ps = refill_ps();
        if (write(channel, &timings, sizeof(timings)) != sizeof(timings))
            _exit(1);
    } while (read(channel, &request, sizeof(request)) > 0);
    close(pipes.out[1]);
    wait(NULL);
    _exit(0);
}

static bool measure(int channel, struct request request, struct timings *timings)
{
    return write(channel, &request, sizeof(request)) > 0 &&
           read(channel, timings, sizeof(*timings)) == sizeof(*timings);
}

/* What a sample of user code takes, from the interrupt to the return. 0 if that is not known. */
static uint64_t sample_ns(int channel, pid_t child, const struct sampler *sampler,
                          uint64_t syscall_ps)
{
    uint64_t period_ns = MAX(SHORTEST_PERIOD_NS, SYSCALLS_PER_PERIOD * syscall_ps / 1000);
    int event = sampler_open_for_task(sampler, child, MAX(NS_PER_SECOND / period_ns, 1));
    struct timings timings = {};

    if (event < 0)
        return 0;
    measure(channel, (struct request){TIME_SAMPLES, period_ns}, &timings);
    close(event);
    return timings.sample_ns;
}

/* A child that held the probes' descriptors would keep them attached. */
static int keep_only(int channel)
{
    long limit = sysconf(_SC_OPEN_MAX);

    dup2(channel, 3);
    if (syscall(SYS_close_range, 4, ~0u, 0))
        for (long file = 4; file < limit && file < 16384; file++)
            close(file);
    return 3;
}

static double added_ns(uint64_t plain_ps, uint64_t traced_ps, double of_others_ns)
{
    return MAX(((double)traced_ps - plain_ps) / 1000 - of_others_ns, 0);
}

static struct unit_costs costs_between(const struct timings *plain, const struct timings *traced)
{
    struct unit_costs costs = {.sample_ns = traced->sample_ns};

    costs.syscall_ns = added_ns(plain->syscall_ps, traced->syscall_ps, 0);
    costs.switch_ns = added_ns(plain->switch_ps, traced->switch_ps, 2 * costs.syscall_ns);
    for (enum mechanism each = 0; each < MECHANISMS; each++)
        costs.hit_ns[each] =
            added_ns(plain->canary_ps[each], traced->canary_ps[each], costs.syscall_ns) / 2;
    return costs;
}

struct unit_costs calibrate_and_detach(struct probes *probes, struct function_probes *functions,
                                       const struct sampler *sampler, unsigned mitigations)
{
    struct sampler_totals sampled = sampler_totals(probes);
    uint64_t unwinding_ns = sampled.unwinding_ns / MAX(sampled.samples, 1);
    struct timings traced, plain, touched;
    int channel[2];
    bool measured;
    pid_t child;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel) || (child = fork()) < 0) {
        stream_fallback("calibration");
        return (struct unit_costs){};
    }
    if (!child)
        serve(keep_only(channel[1]), functions, mitigations);
    close(channel[1]);
    probes_add_root(probes, child, 0);
    function_probes_resume(functions);
    measured = measure(channel[0], (struct request){.what = TIME_LOOPS}, &traced);
    if (measured)
        traced.sample_ns = sample_ns(channel[0], child, sampler, traced.syscall_ps);
    probes_detach(probes);
    function_probes_detach();
    measured = measured && measure(channel[0], (struct request){.what = TIME_LOOPS}, &plain) &&
               measure(channel[0], (struct request){.what = TIME_REFILL}, &touched);
    close(channel[0]);
    waitpid(child, NULL, 0);
    if (!measured) {
        stream_fallback("calibration");
        return (struct unit_costs){};
    }
    stream_begin("calibration");
    stream_number(plain.syscall_ps);
    stream_number(traced.syscall_ps);
    stream_number(plain.switch_ps);
    stream_number(traced.switch_ps);
    for (enum mechanism mechanism = 0; mechanism < MECHANISMS; mechanism++) {
        stream_number(plain.canary_ps[mechanism]);
        stream_number(traced.canary_ps[mechanism]);
    }
    stream_number(traced.sample_ns ? traced.sample_ns + unwinding_ns : 0);
    stream_number(touched.refill_ps);
    stream_end();
    return costs_between(&plain, &traced);
}
