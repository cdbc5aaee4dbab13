#include "calls.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "arch.h"
#include "stream.h"
#include "memory.h"

static const struct syscall {
    const char *name;
    int numbers[2]; /* native, compat */
    enum call_kind kind;
} syscalls[] = {
#define SYSCALL(name, a, b, c, kind)                                                               \
    {name, {NATIVE_NUMBER(a, b, c), COMPAT_NUMBER(a, b, c)}, CALL_##kind},
#include "syscalls.def"
};

static const struct syscall *syscall_of(unsigned call)
{
    static const struct syscall *by_call[MAX_CALLS];
    static bool indexed;

    for (size_t i = 0; !indexed && i < COUNT(syscalls); i++)
        for (int abi = 0; abi < 2; abi++)
            if (syscalls[i].numbers[abi] >= 0)
                by_call[abi * CALLS_PER_ABI + syscalls[i].numbers[abi]] = &syscalls[i];
    indexed = true;
    return by_call[call];
}

void calls_fill_kinds(__u8 kinds[MAX_CALLS])
{
    for (unsigned call = 0; call < MAX_CALLS; call++)
        kinds[call] = syscall_of(call) ? syscall_of(call)->kind : CALL_OTHER;
}

void calls_stream_name(unsigned call)
{
    unsigned number = call % CALLS_PER_ABI;
    char unnamed[32];

    if (call != NO_CALL && call & SERVED_RPC) {
        snprintf(unnamed, sizeof(unnamed), "rpc %u %u",
                 (call & ~SERVED_RPC) >> SERVED_VERSION_SHIFT, call & SERVED_OPCODE_MASK);
        stream_text(unnamed);
    } else if (call >= MAX_CALLS) {
        stream_text("");
    } else if (syscall_of(call)) {
        stream_text(syscall_of(call)->name);
    } else if (number == CALLS_PER_ABI - 1) {
        stream_text("invalid_syscall");
    } else {
        snprintf(unnamed, sizeof(unnamed), "syscall_%u", number);
        stream_text(unnamed);
    }
}

static struct call_totals sum_over_cpus(const struct call_totals *per_cpu, int cpus)
{
    struct call_totals sum = {};

    for (int cpu = 0; cpu < cpus; cpu++) {
        sum.count += per_cpu[cpu].count;
        sum.errors += per_cpu[cpu].errors;
        sum.bytes += per_cpu[cpu].bytes;
        sum.timed += per_cpu[cpu].timed;
        sum.total_ns += per_cpu[cpu].total_ns;
        for (int bin = 0; bin < LATENCY_BINS; bin++)
            sum.latency[bin] += per_cpu[cpu].latency[bin];
    }
    return sum;
}

static void stream_growth(unsigned slice, unsigned call, const struct call_totals *before,
                          const struct call_totals *now)
{
    if (now->count == before->count && now->timed == before->timed &&
        now->errors == before->errors && now->bytes == before->bytes)
        return;
    stream_begin("syscall");
    stream_number(slice);
    stream_text(call < CALLS_PER_ABI ? NATIVE_ABI : COMPAT_ABI);
    calls_stream_name(call);
    stream_number(now->count - before->count);
    stream_number(now->errors - before->errors);
    stream_number(now->bytes - before->bytes);
    stream_number(now->timed - before->timed);
    stream_number(now->total_ns - before->total_ns);
    stream_open_list();
    for (int bin = 0; bin < LATENCY_BINS; bin++)
        stream_number((__u32)(now->latency[bin] - before->latency[bin]));
    stream_close_list();
    stream_end();
}

void calls_stream_slice(struct calls *calls, const struct probes *probes, unsigned slice)
{
    struct call_totals *per_cpu = allocate(probes->possible_cpus, sizeof(*per_cpu));
    int map = probes_map(probes, "calls");
    struct call_rows rows;
    __u32 first = 0;

    if (bpf_map_lookup_elem(probes_map(probes, "call_rows"), &first, &rows))
        fail("map", errno, "call_rows");
    for (__u32 row = 1; row < MAX_CALLS && rows.call_in[row]; row++) {
        struct call_totals now;

        if (bpf_map_lookup_elem(map, &row, per_cpu))
            fail("map", errno, "calls");
        if (!calls->reported[row])
            calls->reported[row] = allocate(1, sizeof(now));
        now = sum_over_cpus(per_cpu, probes->possible_cpus);
        stream_growth(slice, rows.call_in[row] - 1, calls->reported[row], &now);
        *calls->reported[row] = now;
    }
    free(per_cpu);
}
