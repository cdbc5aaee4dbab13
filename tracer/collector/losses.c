#include "losses.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>

#include "stream.h"
#include "memory.h"

uint64_t losses_skipped_runs(int program)
{
    struct bpf_prog_info info = {};
    __u32 size = sizeof(info);

    return program < 0 || bpf_obj_get_info_by_fd(program, &info, &size) ? 0 : info.recursion_misses;
}

static __u64 skipped_runs(const struct probes *probes)
{
    struct bpf_program *program;
    __u64 skipped = 0;

    bpf_object__for_each_program(program, probes->object)
    {
        skipped += losses_skipped_runs(bpf_program__fd(program));
    }
    return skipped;
}

void losses_stream(const struct probes *probes, bool is_final)
{
    static const char *const names[LOSS_KINDS] = {
        [LOSS_THREADS] = "threads",
        [LOSS_SAMPLES] = "samples",
        [LOSS_WAITS] = "waits",
        [LOSS_STACKS] = "stacks",
        [LOSS_CUT_STACKS] = "cut_stacks",
        [LOSS_SYSCALLS] = "syscalls",
        [LOSS_SYSCALL_EXITS] = "syscall_exits",
        [LOSS_SWITCHES] = "switches",
        [LOSS_THUNK_SAMPLES] = "thunk_samples",
        [LOSS_USER_STACKS] = "user_stacks",
        [LOSS_FUNCTION_CALLS] = "function_calls",
        [LOSS_FUNCTION_RETURNS] = "function_returns",
        [LOSS_DEEP_CALLS] = "deep_calls",
        [LOSS_RPCS] = "rpcs",
        [LOSS_RPC_MESSAGES] = "rpc_messages",
        [LOSS_RPC_ARRIVALS] = "rpc_arrivals",
    };
    struct losses *per_cpu = allocate(probes->possible_cpus, sizeof(*per_cpu));
    __u32 first = 0;

    if (bpf_map_lookup_elem(probes_map(probes, "losses"), &first, per_cpu))
        fail("map", errno, "losses");
    for (int kind = 0; kind < (probes->programs ? LOSS_KINDS : LOSS_FUNCTION_CALLS); kind++) {
        __u64 total = 0;

        for (int cpu = 0; cpu < probes->possible_cpus; cpu++)
            total += per_cpu[cpu].counts[kind];
        stream_loss(names[kind], total);
    }
    if (is_final) /* which takes a syscall for each program */
        stream_loss("probe_runs", skipped_runs(probes));
    free(per_cpu);
}
