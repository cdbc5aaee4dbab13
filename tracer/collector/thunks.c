#include "thunks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "arch.h"
#include "builds.h"
#include "calls.h"
#include "drain.h"
#include "memory.h"
#include "stream.h"

#ifdef SAMPLED_SP_WORD

static bool starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

static __u8 role_of(const char *name)
{
    static const char *const registers[GENERAL_REGISTERS] = {REGISTER_SUFFIXES};
    const char *suffix = strrchr(name, '_');

    if (!suffix || starts_with(name, "__pfx_") || starts_with(name, "__cfi_"))
        return NO_THUNK;
    if (starts_with(name, "__x86_indirect_") || starts_with(name, "__x86_retpoline_") ||
        starts_with(name, "__llvm_retpoline_"))
        for (size_t word = 0; word < COUNT(registers); word++)
            if (!strcmp(suffix + 1, registers[word]))
                return FIRST_CALL_THUNK + word;
    if ((!strcmp(suffix, "_thunk") && strstr(name, "_return_thunk")) ||
        (starts_with(name, "srso_") && strstr(name, "safe_ret")) ||
        !strcmp(name, "__x86_return_skl"))
        return RETURN_THUNK;
    return NO_THUNK;
}

void thunks_announce(const struct symbols *symbols, const struct probes *probes)
{
    struct thunks known = {};
    __u32 first = 0, count = 1;

    memset(known.starts + 1, 0xff, sizeof(known.starts) - sizeof(*known.starts));
    for (size_t i = 0; i < symbols->count && count < MAX_THUNKS; i++) {
        const struct symbol *symbol = &symbols->sorted[i];
        __u8 role;

        /* Of aliases, the last has the best name. */
        if (i + 1 < symbols->count && symbol[1].address == symbol->address)
            continue;
        role = count + 1 < MAX_THUNKS ? role_of(symbols->names + symbol->name) : NO_THUNK;
        if (role != known.roles[count - 1]) {
            known.starts[count] = symbol->address;
            known.roles[count++] = role;
        }
    }
    if (bpf_map_update_elem(probes_map(probes, "thunks"), &first, &known, BPF_ANY))
        fail("map", errno, "thunks");
}

struct site {
    const char *kind;
    uint64_t caller, offset, target;
};

static struct site site_before(struct symbols *symbols, const char *kind, uint64_t return_address,
                               uint64_t target)
{
    uint64_t start = symbols_start(symbols, return_address - 1);

    return (struct site){kind, return_address - 1, start ? return_address - start : 0, target};
}

/* Call depth tracking makes each call enter the padding before its function. */
static uint64_t past_padding(struct symbols *symbols, uint64_t address)
{
    while (starts_with(symbols_name(symbols, address), "__pfx_"))
        address++;
    return address;
}

static struct site site_of(struct symbols *symbols, const struct thunk_key *key)
{
    uint64_t callee = past_padding(symbols, key->callee);
    bool calls_thunk = role_of(symbols_name(symbols, callee)) >= FIRST_CALL_THUNK;

    if (key->is_return && !key->target)
        return site_before(symbols, "return", key->return_address, calls_thunk ? 0 : callee);
    /* It is no target, but the return from a call that was not a direct one. */
    if (key->is_return && symbols_start(symbols, key->target) != key->target)
        return site_before(symbols, "return", key->target, 0);
    if (calls_thunk)
        return site_before(symbols, "call", key->return_address, key->target);
    /* The function that was called there ended in a jump to the thunk, which leaves no address. */
    return (struct site){"jump", callee ?: key->return_address - 1, 0, key->target};
}

static void stream_site(void *context, const void *row, const void *count)
{
    struct profile *profile = context;
    struct symbols *symbols = &profile->symbols;
    const struct thunk_key *key = row;
    const struct known_thread *thread = threads_in_slot(profile->threads, key->slot);
    struct site site = site_of(symbols, key);
    unsigned caller, target, stack;

    if (!thread) /* its sample was counted as lost */
        return;
    caller = symbols_id(symbols, site.caller, false);
    target = site.target ? symbols_id(symbols, site.target, false) : 0;
    stack = profile_stack_id(profile, key->stack);
    builds_announce(&profile->announced_builds, symbols_module(symbols, site.caller));
    stream_begin("thunk");
    stream_number(profile->slice);
    stream_number(thread->id);
    calls_stream_name(key->call);
    stream_number(stack);
    stream_text(site.kind);
    stream_number(caller);
    stream_number(site.offset);
    stream_number(target);
    stream_number(*(const __u64 *)count);
    stream_end();
}

void thunks_stream_slice(struct profile *profile, struct probes *probes, unsigned generation)
{
    drain_map(probes, "thunk_samples", generation, stream_site, profile);
}

#else

void thunks_announce(const struct symbols *symbols, const struct probes *probes)
{
    (void)symbols, (void)probes;
}

void thunks_stream_slice(struct profile *profile, struct probes *probes, unsigned generation)
{
    (void)profile, (void)probes, (void)generation;
}

#endif
