/* Meters what tracing costs this node, and says what to give up when that passes the budget. */
#pragma once

#include "calibration.h"
#include "threads.h"

/* What has a cost. The last two are made cheaper rather than given up. */
enum expense {
    EXPENSE_FUNCTIONS,
    EXPENSE_SYSCALLS,
    EXPENSE_SCHEDULER,
    EXPENSE_SLICES,
    EXPENSE_SAMPLES,
    EXPENSES,
};

struct budget {
    double share; /* of the followed threads' CPU time, or of one CPU if that is more */
    struct unit_costs costs;
    bool can_shed[EXPENSES];
    double spent_ns[EXPENSES]; /* so far */
    double busy_ns, credit_ns;
};

/* Lowers the sampling frequency in `options` if the samples alone would take too much. */
void budget_init(struct budget *budget, struct options *options, struct unit_costs costs);
/* Books a slice. Returns what to shed now, or EXPENSES. */
enum expense budget_review(struct budget *budget, const struct probes *probes,
                           const struct threads *threads, uint64_t collector_ns,
                           uint64_t length_ns);
void budget_stream_shed(enum expense expense, uint64_t when_ns);
