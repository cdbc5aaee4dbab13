#include "points.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stream.h"
#include "table.h"
#include "memory.h"

#define LONGEST_NAME 512
/* Kept free for hooks and canaries. */
#define RESERVED_POINTS 32

/* The symbols from `first` to `end` all belong to one module. */
struct span {
    size_t first, end;
    const char *module;
};

static bool next_span(const struct symbols *symbols, struct span *span)
{
    uint32_t module;

    span->first = span->end;
    if (span->first == symbols->count)
        return false;
    module = symbols->sorted[span->first].module;
    while (span->end < symbols->count && symbols->sorted[span->end].module == module)
        span->end++;
    span->module = symbols->names + module;
    return true;
}

static bool is_glob(const char *text)
{
    return strpbrk(text, "*?[");
}

/* A clone, such as name.isra.0, is entered as a function. The piece name.cold is only jumped to,
 * and __pfx_name is the padding before it. */
static bool names_function(const char *pattern, bool glob, const char *symbol)
{
    size_t length;
    char base[LONGEST_NAME];

    if (!glob && symbol[0] != pattern[0])
        return false;
    length = strcspn(symbol, ".");
    if (length >= sizeof(base) || strstr(symbol + length, ".cold") || symbol[0] == '[' ||
        !strncmp(symbol, "__pfx_", 6) || !strncmp(symbol, "__cfi_", 6))
        return false;
    *(char *)mempcpy(base, symbol, length) = '\0';
    return glob ? !fnmatch(pattern, base, 0) : !strcmp(pattern, base);
}

static bool is_same_function(const struct site *a, const struct site *b)
{
    size_t length = strcspn(a->symbol, ".");

    return length == strcspn(b->symbol, ".") && !strncmp(a->symbol, b->symbol, length) &&
           !strcmp(a->module, b->module);
}

static struct site *site_of(struct points *points, const struct symbols *symbols,
                            const struct symbol *symbol, size_t room)
{
    struct site *site;

    for (site = points->sites; site < points->sites + points->count; site++)
        if (site->address == symbol->address)
            return site;
    if (points->count >= room)
        return NULL;
    points->count++;
    *site = (struct site){
        .address = symbol->address,
        .symbol = copy_text(symbols->names + symbol->name),
        .module = copy_text(symbols->names + symbol->module),
        .mechanism = UNATTACHED,
    };
    site->point.is_part = strstr(site->symbol, ".part.") != NULL;
    return site;
}

static void request_site(struct points *points, struct site *site, const char *request)
{
    for (size_t i = 0; i < points->count && !site->point.function; i++)
        if (is_same_function(site, &points->sites[i]))
            site->point.function = points->sites[i].point.function;
    if (!site->point.function)
        site->point.function = ++points->last_function;
    points->is_requested[site->point.function] = true;
    site->request = site->request ?: request;
}

static void stream_point(const struct site *site)
{
    static const char *const mechanisms[] = {"kprobe", "fentry", ""};

    stream_begin("point");
    stream_number(site->point.function);
    stream_text(site->request);
    stream_text(site->symbol);
    stream_text(site->module);
    stream_text(mechanisms[site->mechanism]);
    stream_text(site->mechanism == UNATTACHED ? site->refusal : "");
    stream_end();
}

/* Returns why nothing, or not everything, was found; else NULL. */
static const char *find_in(struct points *points, const struct symbols *symbols, const char *module,
                           const char *pattern, const char *request)
{
    const char *refusal = "no-module";
    bool glob = is_glob(pattern), found = false;

    for (struct span span = {}; next_span(symbols, &span);) {
        /* kallsyms lists BPF programs and trampolines as if they were modules. */
        if (fnmatch(module, *span.module ? span.module : "vmlinux", 0) ||
            !strcmp(span.module, "bpf") || !strncmp(span.module, "__builtin", 9))
            continue;
        refusal = "no-symbol";
        for (size_t i = span.first; i < span.end; i++) {
            struct site *site;

            if (!names_function(pattern, glob, symbols->names + symbols->sorted[i].name))
                continue;
            site = site_of(points, symbols, &symbols->sorted[i], MAX_POINTS - RESERVED_POINTS);
            if (!site)
                return "too-many";
            request_site(points, site, request);
            found = true;
        }
    }
    return found ? NULL : refusal;
}

void points_find_requested(struct points *points, const struct symbols *symbols,
                           const struct options *options)
{
    for (size_t i = 0; i < options->function_count; i++) {
        const char *request = options->functions[i], *refusal;
        char *module = copy_text(request), *pattern = strchr(module, ':');

        *pattern++ = '\0';
        refusal = find_in(points, symbols, module, pattern, request);
        /* Some kernels have the module built in. */
        if (refusal && !strcmp(refusal, "no-module") && !is_glob(pattern) &&
            !find_in(points, symbols, "vmlinux", pattern, request))
            refusal = NULL;
        if (refusal)
            stream_point(&(struct site){.request = request,
                                        .symbol = pattern,
                                        .module = module,
                                        .mechanism = UNATTACHED,
                                        .refusal = refusal});
        free(module);
    }
}

struct site *points_add_exact(struct points *points, const struct symbols *symbols,
                              const char *module, const char *name)
{
    for (struct span span = {}; next_span(symbols, &span);) {
        if (strcmp(span.module, module))
            continue;
        for (size_t i = span.first; i < span.end; i++)
            if (!strcmp(symbols->names + symbols->sorted[i].name, name))
                return site_of(points, symbols, &symbols->sorted[i], MAX_POINTS);
    }
    return NULL;
}

void points_find_twins(struct points *points, const struct symbols *symbols)
{
    struct table names = {};

    for (size_t i = 0; i < points->count; i++)
        table_set(&names, hash_text(points->sites[i].symbol), true);
    for (size_t i = 0; i < symbols->count; i++) {
        const struct symbol *symbol = &symbols->sorted[i];

        if (!table_get(&names, hash_text(symbols->names + symbol->name)))
            continue;
        for (struct site *site = points->sites; site < points->sites + points->count; site++) {
            if (site->address == symbol->address ||
                strcmp(site->symbol, symbols->names + symbol->name))
                continue;
            site->has_twin_anywhere = true;
            site->has_twin_here |= !strcmp(site->module, symbols->names + symbol->module);
        }
    }
    table_clear(&names);
}

void points_stream(const struct points *points)
{
    for (size_t i = 0; i < points->count; i++)
        if (points->sites[i].request)
            stream_point(&points->sites[i]);
}
