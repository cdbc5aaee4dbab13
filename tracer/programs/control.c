/* Prints the machine's speed: the picoseconds for one step of a loop that no mitigation can slow.
 *
 * The loop makes no syscall, no indirect branch and no store. It keeps the arithmetic units and the
 * caches busy, so a lower clock or a busy sibling thread shows in it. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"

#define MOST_CPUS 4
#define BATCHES 31
#define BATCH_NS 100000
#define WORDS (1 << 14)

static uint64_t words[WORDS];

static uint64_t batch_ns(unsigned steps)
{
    uint64_t start_ns = monotonic_ns(), a = 1, b = 2, c = 3, d = 4;

    for (unsigned step = 0; step < steps; step++) {
        a += words[step * 9 % WORDS];
        b ^= step;
        c += b >> 3;
        d += a ^ c;
        __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d));
    }
    return monotonic_ns() - start_ns;
}

/* The median leaves out the batches that were preempted. */
static double step_ps(void)
{
    uint64_t batches[BATCHES];
    unsigned steps = WORDS;

    while (batch_ns(steps) < BATCH_NS)
        steps *= 2;
    for (int i = 0; i < BATCHES; i++)
        batches[i] = batch_ns(steps);
    qsort(batches, BATCHES, sizeof(*batches), ascending_ns);
    return 1000.0 * batches[BATCHES / 2] / steps;
}

int main(void)
{
    cpu_set_t allowed, one;
    double sum_ps = 0;
    int timed = 0;

    memset(words, 1, sizeof(words));
    if (sched_getaffinity(0, sizeof(allowed), &allowed))
        CPU_ZERO(&allowed);
    /* From the last, since the first ones take most of the interrupts. */
    for (int cpu = CPU_SETSIZE - 1; cpu >= 0 && timed < MOST_CPUS; cpu--) {
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        if (CPU_ISSET(cpu, &allowed) && !sched_setaffinity(0, sizeof(one), &one)) {
            sum_ps += step_ps();
            timed++;
        }
    }
    printf("%.3f\n", timed ? sum_ps / timed : step_ps());
    return 0;
}
