/* The build ids of the kernel and its modules, which tell whether debug information is theirs. */
#pragma once

#include "table.h"

/* Streams it, unless `announced` says that this was done. The core kernel is the module "". */
void builds_announce(struct table *announced, const char *module);
