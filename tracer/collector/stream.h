/* The collector's output: one JSON array per line, led by its tag. capture/stream.py reads it. */
#pragma once

#include <stdint.h>

#define STREAM_VERSION 1

void stream_begin(const char *tag);
void stream_number(uint64_t value);
void stream_text(const char *text);
void stream_open_list(void);
void stream_close_list(void);
void stream_end(void);
/* Exits if nobody reads any more, which detaches every probe. */
void stream_flush(void);

void stream_fallback(const char *description);
/* The count is the total so far, and is sent only if it is news. */
void stream_loss(const char *kind, uint64_t count);
/* Reports the step that failed, with an errno value or 0, and exits. */
_Noreturn void fail(const char *step, int error, const char *detail);
