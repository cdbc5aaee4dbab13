#include "profile.h"

#include <bpf/bpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "calls.h"
#include "functions.h"
#include "memory.h"
#include "stream.h"
#include "drain.h"
#include "thunks.h"

/* Past this, stacks are announced again under new ids, so that memory stays flat. */
#define MOST_REMEMBERED_STACKS 100000

/* Replaces the return probe at which a stack ends with the callers that it hides. */
static void join_callers(struct profile *profile, struct stack *stack)
{
    struct stack entry;

    for (unsigned at = 1, joins = 0; at < stack->depth; at++) {
        if (!symbols_is_return_trampoline(&profile->symbols, stack->frames[at]))
            continue;
        if (joins++ == MAX_DEPTH ||
            bpf_map_lookup_elem(profile->entry_stacks, &stack->entry_stack, &entry) ||
            !entry.depth) {
            stack->depth = at;
            profile->unjoined_stacks++;
            return;
        }
        stack->depth = MIN(at + entry.depth - 1, MAX_FRAMES);
        stack->entry_stack = entry.entry_stack;
        memcpy(stack->frames + at, entry.frames + 1, (stack->depth - at) * sizeof(*entry.frames));
        at--; /* after a tail call, the first caller is hidden again */
    }
}

static unsigned stack_id(struct profile *profile, struct stack *stack)
{
    unsigned symbols[MAX_FRAMES], id, depth = 0;
    uint64_t hash = 0;

    if (stack->caller_guessed && !symbols_is_thunk(&profile->symbols, stack->frames[0]))
        stack->depth = 1;
    if (profile->joins_stacks)
        join_callers(profile, stack);
    /* A return address is one past its call, which may be the last byte of the caller. */
    for (unsigned i = 0; i < stack->depth; i++) {
        bool is_probe =
            i + 1 < stack->depth && symbols_is_probe_call(&profile->symbols, stack->frames[i + 1]);

        symbols[depth++] = symbols_id(&profile->symbols, stack->frames[i] - (i > 0), is_probe);
        /* An fexit trampoline calls the rest of its function, which is no call of its own. */
        if (is_probe && depth > 1 &&
            symbols[depth - 2] == symbols_id(&profile->symbols, stack->frames[i + 1] - 1, false))
            depth--, i++;
    }
    for (unsigned i = 0; i < depth; i++)
        hash = hash_step(hash, symbols[i]);
    id = table_get(&profile->streamed_stacks, hash | 1);
    if (!id) {
        id = ++profile->last_stack_id;
        table_set(&profile->streamed_stacks, hash | 1, id);
        stream_begin("stack");
        stream_number(id);
        stream_open_list();
        for (unsigned i = depth; i--;)
            stream_number(symbols[i]);
        stream_close_list();
        stream_end();
    }
    return id;
}

static size_t bytes_of(const struct stack *stack)
{
    return offsetof(struct stack, frames[MIN(stack->depth, MAX_FRAMES)]);
}

static void keep_callers(void *context, const void *hash, const void *stack)
{
    struct profile *profile = context;
    void *copy = memcpy(reallocate(NULL, 1, bytes_of(stack)), stack, bytes_of(stack));

    table_set(&profile->callers, *(const __u64 *)hash, (uintptr_t)copy);
}

static void forget_callers(struct profile *profile)
{
    for (size_t i = 0; i < profile->callers.capacity; i++)
        free((void *)profile->callers.entries[i].value);
    table_clear(&profile->callers);
}

unsigned profile_stack_id(struct profile *profile, struct sampled_stack sampled)
{
    const struct stack *callers = (void *)table_get(&profile->callers, sampled.callers);
    struct stack stack;
    uint64_t key, id;

    if (!callers)
        return 0;
    key = hash_step(sampled.callers, symbols_id(&profile->symbols, sampled.leaf, false)) | 1;
    if ((id = table_get(&profile->sampled_stacks, key)))
        return id;
    memcpy(&stack, callers, bytes_of(callers));
    stack.frames[0] = sampled.leaf;
    id = stack_id(profile, &stack);
    table_set(&profile->sampled_stacks, key, id);
    return id;
}

static void add_waiting_stack(void *context, const void *hash, const void *drained)
{
    struct profile *profile = context;
    struct stack stack;

    if (!table_get(&profile->waiting_stacks, *(const __u64 *)hash))
        table_set(&profile->waiting_stacks, *(const __u64 *)hash,
                  stack_id(profile, memcpy(&stack, drained, bytes_of(drained))));
}

static void begin_row(const struct profile *profile, const char *tag,
                      const struct known_thread *thread, unsigned call)
{
    stream_begin(tag);
    stream_number(profile->slice);
    stream_number(thread->id);
    calls_stream_name(call);
}

static void stream_sample(void *context, const void *row, const void *count)
{
    static const char *const places[] = {"user", "kernel", "return"};
    struct profile *profile = context;
    const struct sample_key *key = row;
    const struct known_thread *thread = threads_in_slot(profile->threads, key->slot);
    struct code_location user;
    unsigned stack;

    if (!thread) {
        profile->rows_without_thread++;
        return;
    }
    user = mappings_locate(&profile->mappings, thread->reported.pid, key->user_address);
    stack = profile_stack_id(profile, key->stack);
    begin_row(profile, "sample", thread, key->call);
    stream_text(places[key->place]);
    stream_number(stack);
    stream_number(user.object);
    stream_number(user.offset);
    stream_number(*(const __u64 *)count);
    stream_end();
}

static void stream_wait(void *context, const void *row, const void *value)
{
    struct profile *profile = context;
    const struct wait_key *key = row;
    const struct wait_totals *totals = value;
    const struct known_thread *waker = threads_in_slot(profile->threads, totals->waker);
    const struct known_thread *thread = threads_in_slot(profile->threads, key->slot);

    if (!thread) {
        profile->rows_without_thread++;
        return;
    }
    begin_row(profile, "wait", thread, key->call);
    stream_number(table_get(&profile->waiting_stacks, key->stack));
    stream_number(key->thinned);
    stream_number(totals->count);
    stream_number(totals->blocked_ns);
    stream_number(waker ? waker->id : 0);
    stream_number(totals->woken_ns);
    stream_end();
}

double profile_stream_slice(struct profile *profile, struct probes *probes, unsigned generation,
                            unsigned slice)
{
    double callers, samples, waits;

    profile->slice = slice;
    if (symbols_refresh(&profile->symbols) ||
        profile->sampled_stacks.count > MOST_REMEMBERED_STACKS)
        table_clear(&profile->sampled_stacks);
    profile->entry_stacks = probes_map(probes, "entry_stacks");
    callers = drain_map(probes, "sampled_stacks", generation, keep_callers, profile);
    drain_map(probes, "waiting_stacks", generation, add_waiting_stack, profile);
    samples = drain_map(probes, "samples", generation, stream_sample, profile);
    thunks_stream_slice(profile, probes, generation);
    waits = drain_map(probes, "waits", generation, stream_wait, profile);
    forget_callers(profile);
    if (profile->streamed_stacks.count > MOST_REMEMBERED_STACKS)
        table_clear(&profile->streamed_stacks);
    mappings_end_slice(&profile->mappings);
    return MAX(MAX(callers, samples), waits);
}
