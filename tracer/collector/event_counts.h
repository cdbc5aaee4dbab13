/* Counts hardware or software events in a process tree. It needs no BPF, so any back end can. */
#pragma once

#include "options.h"

/* From TYPE:CONFIG:CONFIG1:CONFIG2:MODE:NAME, which must outlive it. */
bool counter_parse(const char *text, struct counter *counter);
/* From the root's next exec until stdin ends. */
int event_counts_run(const struct options *options);
