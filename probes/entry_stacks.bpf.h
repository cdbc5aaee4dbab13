/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* Before Linux 5.15 a stack ends at the innermost function that has a return probe. Its callers
 * are therefore unwound as it is entered, once for each way there, and the collector joins the two.
 */
#pragma once

#include "chains.bpf.h"
#include "stacks.bpf.h"

#define KERNEL_STACK_BYTES 16384

/* Never drained. Each is cut in its turn at the next probed call out, and names that one's. */
MAP(entry_stacks, HASH, __u64, struct stack, 1);

static __always_inline __u64 innermost_entry_stack(const struct chain *chain)
{
    return chain->depth ? chain->frames[level(chain->depth - 1)].entry_stack : 0;
}

/* A way there is told by the function, its caller, its depth in bytes, and the way to the probed
 * call around it. Two ways that agree in all of those are taken for one. */
static __always_inline __u64 keep_entry_stack(const struct hit *hit, __u64 *registers)
{
    __u64 outer = innermost_entry_stack(hit->chain), key = outer, caller = 0;
    struct stack *stack;

    if (!registers || !hit->control->joins_stacks || !hit->thread)
        return outer;
    READ_RETURN_ADDRESS(&caller, registers);
    key = mix(mix(key, registers[ADDRESS_REGISTER]), caller);
    key = mix(key, (__u64)hit->chain->key.origin.call << 32 |
                       registers[STACK_REGISTER] % KERNEL_STACK_BYTES) |
          1;
    if (bpf_map_lookup_elem(&entry_stacks, &key))
        return key;
    stack = take_stack(registers, STACK_OF_ENTRY);
    if (stack) {
        stack->entry_stack = outer;
        bpf_map_update_elem(&entry_stacks, &key, stack, BPF_NOEXIST);
    }
    return key;
}

/* The sampler and the scheduler probe know a task only by its slot. */
static __always_inline void tell_thread(const struct hit *hit)
{
    if (!hit->thread)
        return;
    hit->thread->in_probed_call = hit->chain->depth != 0;
    hit->thread->entry_stack = innermost_entry_stack(hit->chain);
}
