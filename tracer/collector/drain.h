/* Empties the one map of a pair that the probes have finished with. */
#pragma once

#include "probes.h"

typedef void entry_visitor(void *context, const void *key, const void *value);

/* Visits and deletes every entry. Returns how full the map was. */
double drain_map(struct probes *probes, const char *pair, unsigned generation, entry_visitor *visit,
                 void *context);
