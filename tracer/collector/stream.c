#include "stream.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool needs_comma;

static void separate(void)
{
    if (needs_comma)
        putchar_unlocked(',');
    needs_comma = true;
}

void stream_open_list(void)
{
    separate();
    putchar_unlocked('[');
    needs_comma = false;
}

void stream_close_list(void)
{
    putchar_unlocked(']');
    needs_comma = true;
}

void stream_begin(const char *tag)
{
    needs_comma = false;
    stream_open_list();
    stream_text(tag);
}

void stream_end(void)
{
    fputs_unlocked("]\n", stdout);
}

void stream_number(uint64_t value)
{
    char digits[21] = "", *first = digits + sizeof(digits) - 1;

    /* Most of the stream is numbers, and printf would be a seventh of our time. */
    do
        *--first = '0' + value % 10;
    while (value /= 10);
    separate();
    while (*first)
        putchar_unlocked(*first++);
}

/* Names are arbitrary bytes, so each byte becomes one code point and the reader decodes them. */
void stream_text(const char *text)
{
    separate();
    putchar_unlocked('"');
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte < ' ' || *byte > '~' || *byte == '"' || *byte == '\\')
            printf("\\u%04x", *byte);
        else
            putchar_unlocked(*byte);
    }
    putchar_unlocked('"');
}

void stream_flush(void)
{
    if (fflush(stdout))
        exit(1);
}

void stream_fallback(const char *description)
{
    stream_begin("fallback");
    stream_text(description);
    stream_end();
}

void stream_loss(const char *kind, uint64_t count)
{
    stream_begin("lost");
    stream_text(kind);
    stream_number(count);
    stream_end();
}

void fail(const char *step, int error, const char *detail)
{
    stream_begin("error");
    stream_text(step);
    stream_number(abs(error));
    stream_text(detail);
    stream_end();
    fprintf(stderr, "kptiprof-collector: %s failed: %s\n%s\n", step, strerror(abs(error)), detail);
    exit(1);
}
