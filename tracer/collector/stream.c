#include "stream.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "table.h"

#define MOST_DIGITS 20
#define LONGEST_ITEM 32

/* Writing each byte through stdio would be half of the collector's user time. */
static char pending[4096], *next = pending;
static bool needs_comma;

static void hand_over(void)
{
    fwrite_unlocked(pending, 1, next - pending, stdout);
    next = pending;
}

/* Where the next item goes, with room for any number or for one character's escape. */
static char *begin_item(void)
{
    if (next > pending + sizeof(pending) - LONGEST_ITEM)
        hand_over();
    *next = ',';
    next += needs_comma;
    needs_comma = true;
    return next;
}

void stream_open_list(void)
{
    *begin_item() = '[';
    next++;
    needs_comma = false;
}

void stream_close_list(void)
{
    needs_comma = false;
    *begin_item() = ']';
    next++;
}

void stream_begin(const char *tag)
{
    needs_comma = false;
    stream_open_list();
    stream_text(tag);
}

void stream_end(void)
{
    stream_close_list();
    *next++ = '\n';
    hand_over();
}

void stream_number(uint64_t value)
{
    char *at = begin_item() + 1;

    if (value < 10) { /* as most are */
        *next++ = '0' + value;
        return;
    }
    for (uint64_t power = 10; power <= value && at < next + MOST_DIGITS; power *= 10)
        at++;
    next = at;
    do
        *--at = '0' + value % 10;
    while (value /= 10);
}

/* Names are arbitrary bytes, so each byte becomes one code point and the reader decodes them. */
void stream_text(const char *text)
{
    char *at = begin_item();

    *at++ = '"';
    for (unsigned char byte; (byte = *text); text++) {
        if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\')
            at += sprintf(at, "\\u%04x", byte);
        else
            *at++ = byte;
        if (at > pending + sizeof(pending) - LONGEST_ITEM) {
            next = at;
            hand_over();
            at = next;
        }
    }
    *at++ = '"';
    next = at;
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
    static struct table sent; /* each count plus one */

    if (table_get(&sent, hash_text(kind)) == count + 1)
        return;
    table_set(&sent, hash_text(kind), count + 1);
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
