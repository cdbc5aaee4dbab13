#include "symbols.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "stream.h"
#include "memory.h"

/* Further than this from a symbol, an address is in code that has no name. */
#define LARGEST_FUNCTION_BYTES 65536
/* An ENDBR and the call that a function probe patches. */
#define PROLOGUE_BYTES 9
#define GROWTH 16384
#define UNKNOWN "[unknown]"

static uint32_t add_name(struct symbols *symbols, const char *name)
{
    size_t offset = symbols->names_size, size = strlen(name) + 1;

    if (offset + size > symbols->names_capacity) {
        symbols->names_capacity = 2 * (offset + size);
        symbols->names = reallocate(symbols->names, symbols->names_capacity, 1);
    }
    memcpy(symbols->names + offset, name, size);
    symbols->names_size += size;
    return offset;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

/* Section markers and the 32-bit or array aliases share an address with a better name. */
static bool is_poor_alias(const char *name)
{
    return name[0] == '_' &&
           (!strncmp(name, "__pfx_", 6) || ends_with(name, "_start") || ends_with(name, "_end") ||
            ends_with(name, "text") || ends_with(name, "_array") || !strncmp(name, "__ia32_", 7) ||
            !strncmp(name, "__do_", 5));
}

/* Among aliases the best name sorts last, where a lookup finds it. */
static int by_address(const void *left, const void *right, void *names)
{
    const struct symbol *a = left, *b = right;
    const char *a_name = (char *)names + a->name, *b_name = (char *)names + b->name;

    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return is_poor_alias(b_name) - is_poor_alias(a_name) ?: strcmp(a_name, b_name);
}

/* A line is "ADDRESS TYPE NAME", then a tab and "[MODULE]" if it is in one. */
static void add_line(struct symbols *symbols, char *line, uint32_t *latest_module)
{
    char *rest, *name, *module;
    bool is_code;
    uint64_t address = strtoull(line, &rest, 16);

    if (!address || strlen(rest) < 4)
        return;
    is_code = strchr("tTwW", rest[1]);
    name = strtok_r(rest + 3, "\t\n", &rest);
    module = strtok_r(NULL, "[]\n", &rest) ?: "";
    /* A module's data follows its code, and keeps its last function from claiming unnamed code. */
    if (!name || (!is_code && strcmp(name, "__this_module")))
        return;
    if (!is_code)
        name = UNKNOWN, module = "";
    if (strcmp(module, symbols->names + *latest_module))
        *latest_module = add_name(symbols, module);
    if (symbols->count % GROWTH == 0)
        symbols->sorted =
            reallocate(symbols->sorted, symbols->count + GROWTH, sizeof(*symbols->sorted));
    symbols->sorted[symbols->count++] =
        (struct symbol){address, add_name(symbols, name), *latest_module, 0};
}

/* Returns an errno value, or 0. */
static int read_if_changed(struct symbols *symbols)
{
    struct stat modules = {};
    uint32_t latest_module;
    char line[1024];
    FILE *file;

    /* A folder's link count grows with each folder in it. */
    stat("/sys/module", &modules);
    if (symbols->count && modules.st_nlink == symbols->modules_when_read)
        return 0;
    symbols->modules_when_read = modules.st_nlink;
    symbols->count = symbols->names_size = 0;
    memset(symbols->recent, 0, sizeof(symbols->recent));
    latest_module = symbols->unknown.module = add_name(symbols, "");
    symbols->unknown.name = add_name(symbols, UNKNOWN);

    file = fopen("/proc/kallsyms", "re");
    if (!file)
        return errno;
    while (fgets_unlocked(line, sizeof(line), file))
        add_line(symbols, line, &latest_module);
    fclose(file);
    if (!symbols->count)
        return EPERM;
    qsort_r(symbols->sorted, symbols->count, sizeof(*symbols->sorted), by_address, symbols->names);
    return 0;
}

bool symbols_refresh(struct symbols *symbols)
{
    nlink_t modules_before = symbols->modules_when_read;
    int error = read_if_changed(symbols);

    if (error)
        fail("symbols", error, "");
    return symbols->modules_when_read != modules_before;
}

static void *read_in_background(void *symbols)
{
    read_if_changed(symbols);
    return NULL;
}

void symbols_begin_reading(struct symbols *symbols)
{
    symbols->has_reader = !pthread_create(&symbols->reader, NULL, read_in_background, symbols);
}

void symbols_finish_reading(struct symbols *symbols)
{
    if (symbols->has_reader)
        pthread_join(symbols->reader, NULL);
    symbols->has_reader = false;
    symbols_refresh(symbols); /* reports whatever stopped the reader */
}

static struct symbol *search(struct symbols *symbols, uint64_t address)
{
    size_t low = 0, high = symbols->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (symbols->sorted[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low || address - symbols->sorted[low - 1].address > LARGEST_FUNCTION_BYTES)
        return &symbols->unknown;
    return &symbols->sorted[low - 1];
}

/* Most frames are the same few return addresses. */
static struct symbol *symbol_at(struct symbols *symbols, uint64_t address)
{
    struct looked_up *recent = &symbols->recent[address % RECENT_ADDRESSES];

    if (!recent->symbol || recent->address != address)
        *recent = (struct looked_up){address, search(symbols, address)};
    return recent->symbol;
}

const char *symbols_name(struct symbols *symbols, uint64_t address)
{
    return symbols->names + symbol_at(symbols, address)->name;
}

const char *symbols_module(struct symbols *symbols, uint64_t address)
{
    return symbols->names + symbol_at(symbols, address)->module;
}

uint64_t symbols_start(struct symbols *symbols, uint64_t address)
{
    const struct symbol *symbol = symbol_at(symbols, address);

    return strcmp(symbols->names + symbol->name, UNKNOWN) ? symbol->address : 0;
}

bool symbols_is_thunk(struct symbols *symbols, uint64_t address)
{
    const char *name = symbols_name(symbols, address);

    return !strncmp(name, "__x86_", 6) && (strstr(name, "thunk") || strstr(name, "retpoline"));
}

bool symbols_is_return_trampoline(struct symbols *symbols, uint64_t address)
{
    const struct symbol *symbol = symbol_at(symbols, address);
    const char *name = symbols->names + symbol->name;

    return symbol->address == address &&
           (ends_with(name, "kretprobe_trampoline") || ends_with(name, "rethook_trampoline"));
}

bool symbols_is_probe_call(struct symbols *symbols, uint64_t return_address)
{
    return return_address - symbol_at(symbols, return_address - 1)->address <= PROLOGUE_BYTES;
}

static int against_program(const void *address, const void *element)
{
    const struct program *program = element;

    return (*(const uint64_t *)address >= program->end) -
           (*(const uint64_t *)address < program->start);
}

void symbols_add_program(struct symbols *symbols, int program)
{
    __u64 start = 0;
    __u32 bytes = 0;
    /* Everything is inlined, so a program is one function. */
    struct bpf_prog_info info = {.nr_jited_ksyms = 1,
                                 .jited_ksyms = (uintptr_t)&start,
                                 .nr_jited_func_lens = 1,
                                 .jited_func_lens = (uintptr_t)&bytes};
    __u32 size = sizeof(info);
    size_t at = symbols->program_count;

    if (program < 0 || bpf_obj_get_info_by_fd(program, &info, &size) || !start)
        return;
    symbols->programs =
        reallocate(symbols->programs, ++symbols->program_count, sizeof(*symbols->programs));
    for (; at && symbols->programs[at - 1].start > start; at--)
        symbols->programs[at] = symbols->programs[at - 1];
    symbols->programs[at] = (struct program){.start = start, .end = start + bytes};
    snprintf(symbols->programs[at].name, sizeof(symbols->programs[at].name), "bpf_prog_%s",
             info.name);
}

static unsigned announced(struct symbols *symbols, uint32_t *id, const char *name,
                          const char *module)
{
    if (!*id) {
        *id = ++symbols->last_id;
        stream_begin("symbol");
        stream_number(*id);
        stream_text(name);
        stream_text(module);
        stream_end();
    }
    return *id;
}

unsigned symbols_id(struct symbols *symbols, uint64_t address, bool is_from_probe_call)
{
    struct program *program = symbols->program_count
                                  ? bsearch(&address, symbols->programs, symbols->program_count,
                                            sizeof(*program), against_program)
                                  : NULL;
    struct symbol *symbol;

    if (program)
        return announced(symbols, &program->id, program->name, "bpf");
    symbol = symbol_at(symbols, address);
    /* Hardening keeps BPF trampolines out of kallsyms, and nothing else gives their place. */
    if (is_from_probe_call && !strcmp(symbols->names + symbol->name, UNKNOWN))
        return announced(symbols, &symbols->trampoline_id, "bpf_trampoline_unlisted", "bpf");
    return announced(symbols, &symbol->id, symbols->names + symbol->name,
                     symbols->names + symbol->module);
}
