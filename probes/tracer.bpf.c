/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* The one BPF object that the collector embeds. Its parts share maps, so they compile together. */
#include "functions.bpf.h"
#include "jobs.bpf.h"
#include "polling.bpf.h"
#include "sampler.bpf.h"
#include "scheduler.bpf.h"
#include "syscalls.bpf.h"
#include "threads.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";
