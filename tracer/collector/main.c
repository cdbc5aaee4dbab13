/* The only part of kptiprof that needs privilege. It traces; it never runs a user's command. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "budget.h"
#include "calls.h"
#include "clock.h"
#include "event_counts.h"
#include "fentry.h"
#include "host_state.h"
#include "profile.h"
#include "sampler.h"
#include "serve.h"
#include "stream.h"
#include "thunks.h"
#include "user_stacks.h"
#include "light.h"
#include "losses.h"
#include "memory.h"

#define NS_PER_MS 1000000ULL
/* Slices lengthen as a run goes on, up to what the maps are sized for. */
#define SLICES_PER_ELAPSED_TIME 200
#define LONGEST_SLICE_NS (1000 * NS_PER_MS)
#define CROWDED_MAP 0.5
/* A budget may lengthen them further. */
#define LONGEST_SHED_SLICE_MS 8000
/* Far longer than any probe runs. */
#define SETTLE_US 2000

struct session {
    struct options options;
    struct probes probes;
    struct function_probes functions;
    struct sampler sampler;
    struct threads threads;
    struct calls calls;
    struct profile profile;
    struct light light;
    struct budget budget;
    struct user_stacks user_stacks;
    int stop_signals;
    unsigned slice;
    uint64_t start_ns, slice_start_ns, slice_start_cpu_ns;
    /* Slices keep to a beat from here on, so that those of all nodes end together. */
    uint64_t first_beat_ns, last_beat_ns;
    uint64_t longest_slice_ns; /* that the maps can hold */
    double fullest_map;
};

enum event {
    SLICE_ENDED,
    STOP,
    STOP_AND_CALIBRATE,
};

static int catch_stop_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* Two descriptors per CPU, and up to four per function, pass the usual soft limit. */
static void raise_file_limit(void)
{
    struct rlimit files;

    if (!getrlimit(RLIMIT_NOFILE, &files)) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

/* Tasks are adopted as they take a CPU, so make each CPU switch once. */
static void visit_every_cpu(int cpus)
{
    size_t size = CPU_ALLOC_SIZE(cpus);
    cpu_set_t *original = CPU_ALLOC(cpus), *one = CPU_ALLOC(cpus);

    if (original && one && !sched_getaffinity(0, size, original)) {
        for (int cpu = 0; cpu < cpus; cpu++) {
            CPU_ZERO_S(size, one);
            CPU_SET_S(cpu, size, one);
            sched_setaffinity(0, size, one);
        }
        sched_setaffinity(0, size, original);
    }
    CPU_FREE(original);
    CPU_FREE(one);
}

static void name_own_programs(struct session *session)
{
    struct symbols *symbols = &session->profile.symbols;
    struct bpf_program *program;

    bpf_object__for_each_program(program, session->probes.object)
    {
        symbols_add_program(symbols, bpf_program__fd(program));
    }
    fentry_name_programs(symbols);
}

static void start(struct session *session)
{
    struct options *options = &session->options;

    srand48(monotonic_ns());
    if (!sampler_can_count_cycles())
        options->disabled |= FAST_CYCLES;
    probes_check_access(options);
    /* Reading the symbols takes as long as loading the probes, unless those need them first. */
    symbols_begin_reading(&session->profile.symbols);
    if (options->function_count || options->protocols)
        symbols_finish_reading(&session->profile.symbols);
    probes_load(&session->probes, options,
                function_probes_plan(&session->functions, &session->profile.symbols, options));
    threads_init(&session->threads, &session->probes);
    probes_offer_entries(&session->probes, "free_call_rows", "calls");
    session->profile.threads = &session->threads;
    symbols_finish_reading(&session->profile.symbols);
    light_init(&session->light, &session->probes);
    for (size_t i = 0; i < options->root_count; i++) {
        probes_add_root(&session->probes, options->roots[i], options->only_uid);
        mappings_watch(&session->profile.mappings, options->roots[i]);
    }
    session->profile.mappings.watches_all = options->follows_job;
    if (options->takes_user_stacks)
        user_stacks_open(&session->user_stacks, &session->probes, &session->profile.mappings);
    function_probes_attach(&session->functions, &session->probes, options);
    session->profile.joins_stacks = session->functions.control.joins_stacks;
    name_own_programs(session);
    thunks_announce(&session->profile.symbols, &session->probes);
    sampler_start(&session->sampler, &session->probes, options);
    function_probes_start(&session->functions);
    probes_attach(&session->probes);
    session->start_ns = session->slice_start_ns = monotonic_ns();
    session->first_beat_ns = session->last_beat_ns = session->start_ns;
    session->longest_slice_ns = LONGEST_SLICE_NS;
    if (options->roots_are_running || options->kernel_threads)
        visit_every_cpu(session->probes.possible_cpus);
    if (options->is_light)
        light_begin_windows(&session->light);
    if (options->is_light && session->probes.can_poll)
        light_begin_polling(&session->light);

    session->slice_start_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    stream_begin("ready");
    stream_number(STREAM_VERSION);
    stream_text(session->sampler.uses_cycles ? "cycles" : "cpu-clock");
    stream_number(options->frequency_hz);
    stream_number(session->start_ns);
    stream_number(clock_ns(CLOCK_REALTIME));
    stream_end();
    stream_flush();
}

static void read_news(struct session *session)
{
    sampler_read_news(&session->sampler, &session->profile.mappings);
    user_stacks_read(&session->user_stacks);
}

/* Beats that have been missed are left out, so that no slice is less than half its length. */
static uint64_t next_beat_ns(const struct session *session)
{
    uint64_t beat_ns = session->last_beat_ns, length_ns;

    do {
        uint64_t grown_ns = (beat_ns - session->first_beat_ns) / SLICES_PER_ELAPSED_TIME;

        length_ns =
            MAX(session->options.slice_ms * NS_PER_MS, MIN(grown_ns, session->longest_slice_ns));
        beat_ns += length_ns;
    } while (beat_ns < session->slice_start_ns + length_ns / 2);
    return beat_ns;
}

static enum event wait_for_event(struct session *session)
{
    const struct options *options = &session->options;
    uint64_t stop_ns =
        options->duration_ms ? session->start_ns + options->duration_ms * NS_PER_MS : UINT64_MAX;
    uint64_t end_ns = MIN(next_beat_ns(session), stop_ns), now_ns;
    struct pollfd sources[] = {
        {.fd = session->stop_signals, .events = POLLIN},
        {.fd = options->watch_stdin ? STDIN_FILENO : -1, .events = POLLIN},
        {.fd = session->sampler.news_ready, .events = POLLIN},
        {.fd = user_stacks_descriptor(&session->user_stacks), .events = POLLIN},
    };
    char request;

    light_plan_window(&session->light, end_ns);
    /* Polls at least once, so that a collector that has fallen behind can still be stopped. */
    do {
        uint64_t window_ns = light_take_window_if_due(&session->light);
        uint64_t period_ns = sampler_vary_if_due(&session->sampler);
        uint64_t wake_ns = MIN(MIN(window_ns, period_ns), end_ns);
        struct timespec timeout;

        now_ns = MIN(monotonic_ns(), wake_ns);
        timeout = timespec_of(wake_ns - now_ns);
        if (ppoll(sources, COUNT(sources), &timeout, NULL) <= 0)
            continue;
        if (sources[0].revents) /* which is the proper end for a collector that runs alone */
            return options->watch_stdin ? STOP : STOP_AND_CALIBRATE;
        if (sources[1].revents) {
            if (read(STDIN_FILENO, &request, 1) != 1)
                return STOP;
            if (request != REQUEST_ALIGN)
                return STOP_AND_CALIBRATE;
            session->first_beat_ns = session->last_beat_ns = monotonic_ns();
            end_ns = MIN(next_beat_ns(session), stop_ns);
            light_plan_window(&session->light, end_ns);
        }
        read_news(session);
    } while (now_ns < end_ns);
    session->last_beat_ns = end_ns;
    return end_ns == stop_ns ? STOP_AND_CALIBRATE : SLICE_ENDED;
}

/* Empties the maps that the probes filled during a slice that has ended. */
static void drain(struct session *session, unsigned slice)
{
    read_news(session);
    user_stacks_stream_slice(&session->user_stacks, &session->threads, slice);
    session->fullest_map =
        profile_stream_slice(&session->profile, &session->probes, slice % 2, slice);
    if (session->fullest_map > CROWDED_MAP)
        session->longest_slice_ns =
            MIN(session->longest_slice_ns, (monotonic_ns() - session->slice_start_ns) * 3 / 4);
    function_probes_stream_slice(&session->functions, slice);
    losses_stream(&session->probes, session->threads.is_last_slice);
    stream_loss("mappings", session->sampler.lost_news);
    stream_loss("cpu_changes", session->sampler.cpu_changes);
    stream_loss("rows", session->profile.rows_without_thread + session->user_stacks.without_thread);
    if (session->profile.joins_stacks)
        stream_loss("unjoined_stacks", session->profile.unjoined_stacks);
    stream_begin("complete");
    stream_number(slice);
    stream_end();
}

/* Returns that of this slice. */
static uint64_t stream_own_time(struct session *session)
{
    uint64_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - session->slice_start_cpu_ns;

    stream_begin("collector");
    stream_number(cpu_ns);
    stream_number(sampler_online_cpus(&session->sampler));
    stream_number(session->slice);
    stream_end();
    session->slice_start_cpu_ns += cpu_ns;
    return cpu_ns;
}

static void keep_to_budget(struct session *session, uint64_t collector_ns, uint64_t length_ns)
{
    struct budget *budget = &session->budget;
    const struct lightness *state = &session->light.state;
    enum expense expense;

    budget->can_shed[EXPENSE_FUNCTIONS] = function_probes_are_attached(&session->functions);
    budget->can_shed[EXPENSE_SYSCALLS] = !state->has_windows;
    budget->can_shed[EXPENSE_SCHEDULER] = session->probes.can_poll && !state->is_polled;
    budget->can_shed[EXPENSE_SLICES] =
        session->options.slice_ms < LONGEST_SHED_SLICE_MS && session->fullest_map < CROWDED_MAP / 2;
    expense = budget_review(budget, &session->probes, &session->threads, collector_ns, length_ns);
    if (expense == EXPENSES)
        return;
    if (expense == EXPENSE_FUNCTIONS) {
        function_probes_give_up(&session->functions);
    } else if (expense == EXPENSE_SYSCALLS) {
        light_begin_windows(&session->light);
    } else if (expense == EXPENSE_SCHEDULER) {
        light_begin_polling(&session->light);
        budget->costs.switch_ns = budget->spent_ns[EXPENSE_SCHEDULER] = 0;
    } else {
        session->options.slice_ms =
            MIN(2 * MAX(session->options.slice_ms, length_ns / NS_PER_MS), LONGEST_SHED_SLICE_MS);
    }
    budget_stream_shed(expense, monotonic_ns());
    /* Detaching is paid for once, and shedding more would not win it back. */
    budget->credit_ns += clock_ns(CLOCK_PROCESS_CPUTIME_ID) - session->slice_start_cpu_ns;
}

/* A slice's maps are drained one slice later, when no probe can still be writing to them. */
static void end_slice(struct session *session)
{
    __u32 first = 0, generation = (session->slice + 1) % 2;
    uint64_t now_ns, collector_ns, length_ns;

    if (session->slice)
        drain(session, session->slice - 1);
    light_poll(&session->light);
    if (bpf_map_update_elem(probes_map(&session->probes, "generation"), &first, &generation, 0))
        fail("map", errno, "generation");
    now_ns = monotonic_ns();
    threads_stream_slice(&session->threads, session->slice, now_ns);
    length_ns = now_ns - session->slice_start_ns;
    collector_ns = stream_own_time(session);
    calls_stream_slice(&session->calls, &session->probes, session->slice);
    light_stream_slice(&session->light, session->slice, length_ns);
    stream_begin("slice");
    stream_number(session->slice++);
    stream_number(session->slice_start_ns);
    stream_number(now_ns);
    stream_end();
    if (session->options.budget_ppm && !session->threads.is_last_slice)
        keep_to_budget(session, collector_ns, length_ns);
    stream_flush();
    session->slice_start_ns = now_ns;
}

static struct unit_costs calibrate(struct session *session)
{
    light_open_window(&session->light);
    return calibrate_and_detach(&session->probes, &session->functions, &session->sampler,
                                session->options.mitigations);
}

/* A child attaches the same probes to no target, so that nothing of the trial is recorded. */
static struct unit_costs calibrate_in_advance(struct session *session)
{
    struct unit_costs costs = {};
    int ends[2];
    pid_t child;

    stream_flush();
    if (pipe(ends) || (child = fork()) < 0)
        fail("fork", errno, "");
    if (!child) {
        session->options.root_count = session->options.follows_job = 0;
        if (!freopen("/dev/null", "w", stdout))
            _exit(1);
        start(session);
        sampler_stop(&session->sampler);
        costs = calibrate(session);
        exit(write(ends[1], &costs, sizeof(costs)) < 0);
    }
    close(ends[1]);
    if (read(ends[0], &costs, sizeof(costs)) != sizeof(costs) || !costs.syscall_ns)
        stream_fallback("budget");
    close(ends[0]);
    waitpid(child, NULL, 0);
    return costs;
}

static int trace(struct caller caller, int argc, char **argv)
{
    static struct session session;
    static char buffer[1 << 16];
    enum event event = STOP;
    bool alone;

    options_parse(&session.options, argc, argv);
    setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
    caller_confine(caller, &session.options);
    if (session.options.counter_count)
        return event_counts_run(&session.options);
    /* With no kptiprof beside it, the capture must describe its node. */
    alone = !session.options.watch_stdin && !session.options.check_only;
    if (alone)
        host_state_stream("before");
    raise_file_limit();
    session.stop_signals = catch_stop_signals();
    if (session.options.takes_user_stacks)
        session.user_stacks.channel = frame_rules_start(caller.uid ?: session.options.job_uid);
    sampler_limit_frequency(&session.options);
    if (session.options.budget_ppm && !session.options.check_only)
        budget_init(&session.budget, &session.options, calibrate_in_advance(&session));
    start(&session);
    while (!session.options.check_only && (event = wait_for_event(&session)) == SLICE_ENDED) {
        end_slice(&session);
        sampler_follow_hotplug(&session.sampler);
    }
    session.threads.is_last_slice = true;
    end_slice(&session);
    function_probes_stop(&session.functions);
    usleep(SETTLE_US);
    drain(&session, session.slice - 1);
    sampler_stop(&session.sampler);
    stream_flush();
    if (event == STOP_AND_CALIBRATE)
        calibrate(&session);
    probes_detach(&session.probes);
    function_probes_detach();
    if (alone)
        host_state_stream("after");
    stream_begin("end");
    stream_end();
    stream_flush();
    return 0;
}

int main(int argc, char **argv)
{
    static struct options options;
    struct caller caller;

    options_parse(&options, argc, argv);
    if (options.tests_privilege)
        return !caller_lends_privilege();
    caller = caller_identify(&options);
    return options.serves ? serve(caller, trace) : trace(caller, argc, argv);
}
