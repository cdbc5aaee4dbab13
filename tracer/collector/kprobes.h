/* Kprobes, made through tracefs: only there can a return probe's number of instances be set. */
#pragma once

#include "points.h"

enum kprobe_kind {
    KPROBE_ENTRY,
    KPROBE_RETURN,
    KPROBE_KINDS,
};

/* Returns why kprobes cannot be made here, or NULL. Also clears what a killed collector left. */
const char *kprobes_open(bool share_events);
/* Returns 0 or an errno value. The probe does nothing until its kind is enabled. */
int kprobes_define(const struct site *site, enum kprobe_kind kind);
void kprobes_enable(enum kprobe_kind kind, int program);
/* Whether the kernel still has every probe that was defined. */
bool kprobes_are_all_listed(void);
/* Lets other collectors proceed, once the entry probes are enabled. */
void kprobes_end_setup(void);
/* Hits that the kernel says it missed, of entry probes or of return probes. */
uint64_t kprobes_missed(bool returns);
/* Also runs at exit. */
void kprobes_remove(void);
