/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* How long a request waited for a Lustre handler.
 *
 * Lustre notes the time of day in each request as it arrives. The field's place differs between
 * builds, so it is found by its value: the first timespec that lies in the recent past. Only
 * pointers and small numbers come before it. */
#pragma once

#include "chains.bpf.h"
#include "stacks.bpf.h"

#define NS_PER_SECOND 1000000000ULL
/* It is near word 50, in a struct of well over 100. */
#define SEARCHED_WORDS 96
#define LONGEST_QUEUE_NS (3600 * NS_PER_SECOND)

/* 0 unless the two words are a recent time. A time in whole seconds may be followed by zeros. */
static __always_inline __u64 ns_since(const __u64 *time, __u64 wall_clock_ns)
{
    __u64 ns = wall_clock_ns - (time[0] * NS_PER_SECOND + time[1]);

    if (time[0] > ~0ULL / NS_PER_SECOND || !time[1] || time[1] >= NS_PER_SECOND)
        return 0;
    return ns < LONGEST_QUEUE_NS ? ns : 0;
}

static __always_inline __u32 find_arrival(__u64 request, __u64 wall_clock_ns)
{
    struct stack *scratch = element(&scratch_stacks, STACK_OF_ENTRY);

    if (!scratch || bpf_probe_read_kernel(scratch->frames, 8 * SEARCHED_WORDS, (void *)request))
        return 0;
#pragma unroll
    for (__u32 word = 1; word < SEARCHED_WORDS - 1; word++)
        if (ns_since(scratch->frames + word, wall_clock_ns))
            return word;
    return 0;
}

/* 0, and counted, if that cannot be told. */
static __always_inline __u64 queued_ns(struct control *state, __u64 request, __u64 now)
{
    __u64 wall_clock_ns = now + state->wall_clock_lead_ns, arrival[2] = {}, ns;

    if (!state->arrival_word)
        state->arrival_word = find_arrival(request, wall_clock_ns);
    bpf_probe_read_kernel(arrival, sizeof(arrival), (__u64 *)request + state->arrival_word);
    ns = ns_since(arrival, wall_clock_ns);
    if (!ns)
        count_loss(LOSS_RPC_ARRIVALS);
    return ns;
}
