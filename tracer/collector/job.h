/* Finds the cgroup of the Slurm job that the collector or its nearest ancestor is in. */
#pragma once

#include "shared.h"

/* Leaves `cgroup_version` 0 where there is none. */
void job_find_cgroup(struct job *job);
void job_stream(const struct job *job);
