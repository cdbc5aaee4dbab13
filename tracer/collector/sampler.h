/* The perf events on each online CPU: some drive the sampling probe, one reports mappings. */
#pragma once

#include "mappings.h"
#include "probes.h"

#define MOST_TIMERS 8

struct sampled_cpu {
    int events[MOST_TIMERS], news;
    struct perf_event_mmap_page *ring;
};

struct sampler {
    struct sampled_cpu *cpus;
    int cpu_count, program;
    int news_ready; /* readable when a ring is filling up */
    bool uses_cycles;
    unsigned frequency_hz, timers, last_varied;
    char online[1024];
    uint64_t vary_at_ns, lost_news, cpu_changes;
};

bool sampler_can_count_cycles(void);
/* The collector's own time grows with the samples, and on a server every CPU takes them. */
void sampler_limit_frequency(struct options *options);
void sampler_start(struct sampler *sampler, const struct probes *probes,
                   const struct options *options);
/* Samples one task until the descriptor is closed. Returns -1 if that is refused. */
int sampler_open_for_task(const struct sampler *sampler, pid_t task, unsigned frequency_hz);
struct sampler_totals sampler_totals(const struct probes *probes);
/* Gives one timer of each CPU a new period. Returns when that is due again. */
uint64_t sampler_vary_if_due(struct sampler *sampler);
int sampler_online_cpus(const struct sampler *sampler);
void sampler_read_news(struct sampler *sampler, struct mappings *mappings);
/* Opens the events anew if a CPU came or went, since they do not survive that. */
void sampler_follow_hotplug(struct sampler *sampler);
void sampler_stop(struct sampler *sampler);
