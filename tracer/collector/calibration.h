/* Measures what the probes add to a syscall, a switch and a call, and what a sample takes. */
#pragma once

#include "function_probes.h"
#include "sampler.h"

/* Times the loops, detaches the probes, times them again, and streams both. */
void calibrate_and_detach(struct probes *probes, struct function_probes *functions,
                          const struct sampler *sampler, unsigned mitigations);
