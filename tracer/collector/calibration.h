/* Measures what the probes add to a syscall, a switch and a call, and what a sample takes. */
#pragma once

#include "function_probes.h"
#include "sampler.h"

/* What the probes add to each event. All are 0 if the calibration failed. */
struct unit_costs {
    double syscall_ns, switch_ns, hit_ns[MECHANISMS];
    double sample_ns; /* without unwinding */
};

/* Times the loops, detaches the probes, times them again, and streams both. */
struct unit_costs calibrate_and_detach(struct probes *probes, struct function_probes *functions,
                                       const struct sampler *sampler, unsigned mitigations);
