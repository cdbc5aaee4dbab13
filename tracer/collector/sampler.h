/* The perf events on each online CPU: one drives the sampling probe, one reports mappings. */
#pragma once

#include "mappings.h"
#include "probes.h"

struct sampled_cpu {
    int event, news;
    struct perf_event_mmap_page *ring;
};

struct sampler {
    struct sampled_cpu *cpus;
    int cpu_count, program;
    int news_ready; /* readable when a ring is filling up */
    bool uses_cycles;
    unsigned frequency_hz;
    char online[1024];
    uint64_t vary_at_ns, lost_news, cpu_changes;
};

bool sampler_can_count_cycles(void);
void sampler_start(struct sampler *sampler, const struct probes *probes,
                   const struct options *options);
/* Samples one task until the descriptor is closed. Returns -1 if that is refused. */
int sampler_open_for_task(const struct sampler *sampler, pid_t task, unsigned frequency_hz);
/* Over all the samples so far, those of user code included. */
uint64_t sampler_mean_unwinding_ns(const struct probes *probes);
/* Gives each CPU a new period. Returns when that is due again. */
uint64_t sampler_vary_if_due(struct sampler *sampler);
void sampler_read_news(struct sampler *sampler, struct mappings *mappings);
/* Opens the events anew if a CPU came or went, since they do not survive that. */
void sampler_follow_hotplug(struct sampler *sampler);
void sampler_stop(struct sampler *sampler);
