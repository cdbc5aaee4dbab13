/* Drains the maps of function calls and RPCs, and streams their rows. */
#pragma once

#include "points.h"
#include "probes.h"

void function_rows_stream_slice(const struct points *points, struct probes *probes, unsigned slice,
                                bool with_queues);
