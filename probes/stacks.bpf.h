/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* Kernel stacks under a 64-bit hash. The kernel's own stack map loses stacks to collisions. */
#pragma once

#include "maps.bpf.h"

static __always_inline __u64 mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

/* Returns NULL, and counts the loss, if the kernel could not unwind. */
static __always_inline struct stack *measure_stack(struct stack *stack, int bytes)
{
    if (!stack || bytes < 0) {
        count_loss(LOSS_STACKS);
        return NULL;
    }
    stack->depth = (__u32)bytes / sizeof(stack->frames[0]);
    stack->caller_guessed = false;
    if (stack->depth == MAX_FRAMES)
        count_loss(LOSS_CUT_STACKS);
    return stack;
}

static __always_inline struct stack *take_stack(void *context, enum stack_use use)
{
    struct stack *stack = element(&scratch_stacks, use);

    return measure_stack(
        stack, stack ? bpf_get_stack(context, stack->frames, sizeof(stack->frames), 0) : -1);
}

/* Returns the hash of the frames from `first` on, or 0 if there is no stack or no room for it. */
static __always_inline __u64 store_stack(void *map, struct stack *stack,
                                         const struct thread *thread, int first)
{
    __u64 hash;

    if (!stack || !stack->depth)
        return 0;
    stack->entry_stack = thread->entry_stack;
    hash = mix(stack->entry_stack, stack->caller_guessed);
    /* The kernel zeroes the frames past the end. */
#pragma unroll
    for (int i = first; i < MAX_FRAMES; i++) {
        __u64 frame = stack->frames[i];

        if (!frame)
            break;
        hash = mix(hash, frame);
    }
    hash |= 1;
    if (find_or_add(map, &hash, stack))
        return hash;
    count_loss(LOSS_STACKS);
    return 0;
}
