/* fentry and fexit probes, which cost less than kprobes but need the function's BTF. */
#pragma once

#include "points.h"
#include "probes.h"

/* Whether it has a chance. Only attaching tells: some kernels load a program and then refuse it. */
bool fentry_may_attach(const struct site *site);
bool fentry_attach(const struct probes *probes, const struct site *site);
void fentry_detach(void);
void fentry_name_programs(struct symbols *symbols);
uint64_t fentry_skipped_runs(void);
