#include "symbols.h"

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
#define GROWTH 16384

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
    return name[0] == '_' && (ends_with(name, "_start") || ends_with(name, "_end") ||
                              ends_with(name, "text") || ends_with(name, "_array") ||
                              !strncmp(name, "__ia32_", 7) || !strncmp(name, "__do_", 5));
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
    uint64_t address = strtoull(line, &rest, 16);

    if (!address || strlen(rest) < 4 || !strchr("tTwW", rest[1]))
        return;
    name = strtok_r(rest + 3, "\t\n", &rest);
    module = strtok_r(NULL, "[]\n", &rest) ?: "";
    if (!name || !strncmp(name, "__pfx_", 6))
        return;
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
    latest_module = symbols->unknown.module = add_name(symbols, "");
    symbols->unknown.name = add_name(symbols, "[unknown]");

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

void symbols_refresh(struct symbols *symbols)
{
    int error = read_if_changed(symbols);

    if (error)
        fail("symbols", error, "");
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

static struct symbol *symbol_at(struct symbols *symbols, uint64_t address)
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

bool symbols_is_thunk(struct symbols *symbols, uint64_t address)
{
    const char *name = symbols->names + symbol_at(symbols, address)->name;

    return !strncmp(name, "__x86_", 6) && (strstr(name, "thunk") || strstr(name, "retpoline"));
}

unsigned symbols_id(struct symbols *symbols, uint64_t address)
{
    struct symbol *symbol = symbol_at(symbols, address);

    if (!symbol->id) {
        symbol->id = ++symbols->last_id;
        stream_begin("symbol");
        stream_number(symbol->id);
        stream_text(symbols->names + symbol->name);
        stream_text(symbols->names + symbol->module);
        stream_end();
    }
    return symbol->id;
}
