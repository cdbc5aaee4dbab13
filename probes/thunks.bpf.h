/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* Counts the samples that fall in a thunk, by call site and target. */
#pragma once

#include "maps.bpf.h"

MAP(thunks, ARRAY, __u32, struct thunks, 1);
MAP_PAIR(thunk_samples, struct thunk_key, __u64);

#ifdef SAMPLED_SP_WORD

#define THUNK_BYTES 32

static __always_inline bool is_within_thunk(__u64 word, __u64 sampled)
{
    return word - sampled + THUNK_BYTES <= 2 * THUNK_BYTES;
}

/* What the instruction before a return address calls, or 0 if that is no direct call. */
static __always_inline __u64 callee_before(__u64 address)
{
    struct {
        __u8 padding[3], opcode;
        __s32 distance;
    } call = {};

    bpf_probe_read_kernel(&call.opcode, CALL_BYTES, (void *)(address - CALL_BYTES));
    return call.opcode == CALL_OPCODE ? address + call.distance : 0;
}

/* The kernel cannot unwind out of a retpoline. Its caller's return address is one of the top two
 * words of the stack: the one that follows a call and lies outside the thunk. At the thunk's last
 * instruction the top word is the target, which some kernels then give as the caller. */
static __always_inline void guess_caller(void *context, struct stack *stack)
{
    __u64 words[2] = {};

    bpf_probe_read_kernel(words, sizeof(words), ((void **)context)[SAMPLED_SP_WORD]);
    if (stack->depth == 2 && stack->frames[1] != words[0])
        return;
#pragma unroll
    for (int i = 0; i < 2; i++) {
        if (callee_before(words[i]) && !is_within_thunk(words[i], stack->frames[0])) {
            if (stack->depth == 2 && !i)
                return;
            stack->frames[1] = words[i];
            stack->depth = 2;
            stack->caller_guessed = true;
            return;
        }
    }
}

static __always_inline __u8 thunk_role(__u64 address)
{
    const struct thunks *known = element(&thunks, 0);
    __u32 at = 0;

    if (!known || address < known->starts[1])
        return NO_THUNK;
#pragma unroll
    for (__u32 step = MAX_THUNKS / 2; step; step /= 2) {
        if (known->starts[at + step] <= address)
            at += step;
        barrier_var(at);
    }
    return known->roles[at & (MAX_THUNKS - 1)];
}

/* The verifier allows only constant offsets into the context. */
static __always_inline __u64 register_in(const __u64 *context, __u32 word)
{
    __u64 chosen = 0;

#pragma unroll
    for (__u32 i = 0; i < GENERAL_REGISTERS; i++) {
        __u64 value = context[i];

        barrier_var(value);
        if (i == word)
            chosen = value;
    }
    return chosen;
}

static __always_inline void count_thunk_sample(__u64 *context, const struct sample_key *sample,
                                               __u32 generation)
{
    struct thunk_key key = {.stack = sample->stack, .slot = sample->slot, .call = sample->call};
    __u64 sampled = context[ADDRESS_REGISTER], words[3] = {}, top, next, zero = 0, *count;
    __u8 role = thunk_role(sampled);
    bool has_called_itself;

    if (role == NO_THUNK)
        return;
    key.is_return = role == RETURN_THUNK;
    if (!key.is_return)
        key.target = register_in(context, role - FIRST_CALL_THUNK);
    bpf_probe_read_kernel(words, sizeof(words), (void *)context[SAMPLED_SP_WORD]);
    has_called_itself = is_within_thunk(words[0], sampled) || words[0] == key.target;
    top = has_called_itself ? words[1] : words[0];
    next = has_called_itself ? words[2] : words[1];
    key.return_address = top;
    key.callee = callee_before(top);
    /* A retpoline leaves by the return thunk too, with its target in place of a return address. */
    if (key.is_return && !key.callee && (key.callee = callee_before(next))) {
        key.target = top;
        key.return_address = next;
    }
    count = find_or_add(OF_PAIR(thunk_samples, generation), &key, &zero);
    if (count)
        *count += 1;
    else
        count_loss(LOSS_THUNK_SAMPLES);
}

#else

#define guess_caller(context, stack) ((void)0)
#define count_thunk_sample(context, sample, generation) ((void)0)

#endif
