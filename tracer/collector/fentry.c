#include "fentry.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "module_types.h"
#include "memory.h"
#include "losses.h"

struct attachment {
    int program, link;
};

static struct attachment attached[2 * MAX_POINTS];
static size_t attached_count;

static int type_id(const struct site *site)
{
    struct module_types types = module_types_of(site->module);

    if (!types.btf || types.handle < 0)
        return -1;
    return btf__find_by_name_kind(types.btf, site->symbol, BTF_KIND_FUNC);
}

/* The kernel finds the address by name alone, and would take a twin's. */
bool fentry_may_attach(const struct site *site)
{
    return !site->has_twin_anywhere && type_id(site) > 0;
}

static int load_copy(const struct probes *probes, const char *template_name,
                     enum bpf_attach_type when, const struct site *site)
{
    struct bpf_program *template = bpf_object__find_program_by_name(probes->object, template_name);
    size_t count = bpf_program__insn_cnt(template);
    struct bpf_insn *code = allocate(count, sizeof(*code));
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = when,
                .attach_btf_id = type_id(site),
                .attach_btf_obj_fd = module_types_of(site->module).handle);
    int program;

    memcpy(code, bpf_program__insns(template), count * sizeof(*code));
    for (size_t i = 0; i + 1 < count; i++) {
        if (code[i].code == (BPF_LD | BPF_IMM | BPF_DW) &&
            ((__u32)code[i].imm | (__u64)code[i + 1].imm << 32) == POINT_PLACEHOLDER) {
            code[i].imm = site->point.function;
            code[i + 1].imm = 0;
        }
    }
    program =
        bpf_prog_load(BPF_PROG_TYPE_TRACING, "on_fentry", "Dual BSD/GPL", code, count, &options);
    free(code);
    return program;
}

static bool attach_program(int program)
{
    int link = program < 0 ? -1 : bpf_raw_tracepoint_open(NULL, program);

    if (link >= 0)
        attached[attached_count++] = (struct attachment){program, link};
    else if (program >= 0)
        close(program);
    return link >= 0;
}

static void detach_last(void)
{
    close(attached[--attached_count].link);
    close(attached[attached_count].program);
}

bool fentry_attach(const struct probes *probes, const struct site *site)
{
    if (!attach_program(load_copy(probes, "fexit_template", BPF_TRACE_FEXIT, site)))
        return false;
    if (attach_program(load_copy(probes, "fentry_template", BPF_TRACE_FENTRY, site)))
        return true;
    detach_last();
    return false;
}

void fentry_detach(void)
{
    while (attached_count)
        detach_last();
}

void fentry_name_programs(struct symbols *symbols)
{
    for (size_t i = 0; i < attached_count; i++)
        symbols_add_program(symbols, attached[i].program);
}

uint64_t fentry_skipped_runs(void)
{
    uint64_t skipped = 0;

    for (size_t i = 0; i < attached_count; i++)
        skipped += losses_skipped_runs(attached[i].program);
    return skipped;
}
