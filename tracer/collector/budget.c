#include "budget.h"

#include <sys/param.h>

#include "clock.h"
#include "stream.h"

#define SAMPLES_SHARE 0.4
/* A sample of kernel code is also unwound, stored and drained. */
#define KERNEL_SAMPLE_FACTOR 4
#define SLOWEST_HZ 3
/* A burst may spend what was saved in this long, and the start what would have been. */
#define SAVED_FOR_NS (2. * NS_PER_SECOND)
#define ADVANCE_NS (0.5 * NS_PER_SECOND)

void budget_init(struct budget *budget, struct options *options, struct unit_costs costs)
{
    double share = options->budget_ppm / 1e6,
           sample_s = KERNEL_SAMPLE_FACTOR * costs.sample_ns / 1e9;
    unsigned asked_hz = options->frequency_hz;

    *budget = (struct budget){.share = share, .costs = costs, .credit_ns = share * ADVANCE_NS};
    /* In halves, so that the runs of one recording mostly agree. */
    while (options->frequency_hz > SLOWEST_HZ &&
           options->frequency_hz * sample_s > SAMPLES_SHARE * share)
        options->frequency_hz = options->frequency_hz / 2 | 1;
    stream_begin("budget");
    stream_number(options->budget_ppm);
    stream_end();
    if (options->frequency_hz < asked_hz)
        budget_stream_shed(EXPENSE_SAMPLES, 0);
}

/* RPCs are timed with the scheduler probes' help, and so are syscalls. */
static enum expense next_to_shed(const struct budget *budget, const double *cost_ns)
{
    const bool *can_shed = budget->can_shed;

    if (can_shed[EXPENSE_FUNCTIONS] && can_shed[EXPENSE_SYSCALLS])
        return cost_ns[EXPENSE_FUNCTIONS] > cost_ns[EXPENSE_SYSCALLS] ? EXPENSE_FUNCTIONS
                                                                      : EXPENSE_SYSCALLS;
    for (enum expense expense = 0; expense < EXPENSES; expense++)
        if (can_shed[expense])
            return expense;
    return EXPENSES;
}

enum expense budget_review(struct budget *budget, const struct probes *probes,
                           const struct threads *threads, uint64_t collector_ns, uint64_t length_ns)
{
    const struct unit_costs *each = &budget->costs;
    const uint64_t *totals = threads->totals;
    struct sampler_totals sampled = sampler_totals(probes);
    double spent_ns[EXPENSES] = {
        [EXPENSE_FUNCTIONS] = totals[KPROBE_HITS] * each->hit_ns[BY_KPROBE] +
                              totals[FENTRY_HITS] * each->hit_ns[BY_FENTRY],
        [EXPENSE_SYSCALLS] = totals[SYSCALLS] * each->syscall_ns,
        [EXPENSE_SCHEDULER] =
            (totals[VOLUNTARY_SWITCHES] + totals[INVOLUNTARY_SWITCHES]) * each->switch_ns,
        [EXPENSE_SLICES] = budget->spent_ns[EXPENSE_SLICES] + collector_ns,
        [EXPENSE_SAMPLES] = sampled.samples * each->sample_ns + sampled.unwinding_ns,
    };
    double cost_ns[EXPENSES], busy_ns = MAX(totals[CPU_NS] - budget->busy_ns, length_ns);
    double cpus = busy_ns / MAX(length_ns, 1);
    enum expense expense;

    budget->busy_ns = totals[CPU_NS];
    budget->credit_ns += budget->share * busy_ns;
    for (expense = 0; expense < EXPENSES; expense++) {
        cost_ns[expense] = spent_ns[expense] - budget->spent_ns[expense];
        budget->spent_ns[expense] = spent_ns[expense];
        budget->credit_ns -= cost_ns[expense];
    }
    budget->credit_ns = MIN(budget->credit_ns, budget->share * cpus * SAVED_FOR_NS);
    if (budget->credit_ns >= 0)
        return EXPENSES;
    budget->credit_ns = budget->share * ADVANCE_NS;
    return next_to_shed(budget, cost_ns);
}

void budget_stream_shed(enum expense expense, uint64_t when_ns)
{
    static const char *const names[EXPENSES] = {"functions", "syscalls", "scheduler", "slices",
                                                "samples"};

    stream_begin("shed");
    stream_text(names[expense]);
    stream_number(when_ns);
    stream_end();
}
