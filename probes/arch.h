/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* Everything that depends on the CPU architecture, for the probes and for the collector. */
#pragma once

#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)

#define NATIVE_ABI "x86_64"
#define COMPAT_ABI "i386"
#define NATIVE_NUMBER(x86_64, i386, arm64) (x86_64)
#define COMPAT_NUMBER(x86_64, i386, arm64) (i386)
/* TS_COMPAT is set per call, so it also catches `int 0x80` in a 64-bit program. */
#define COMPAT_FIELD thread_info.status
#define COMPAT_BIT 0x0002
/* Negative after an interrupt or a fault. */
#define SAVED_SYSCALL_NUMBER orig_ax
/* Of the four bytes before an address: `syscall` or `int 0x80`, where `sysenter` returns too. */
#define ENDS_IN_SYSCALL(bytes) ((bytes) >> 16 == 0x050f || (bytes) >> 16 == 0x80cd)
#define SYSCALL_PREFIX "__x64_sys_"
/* Places in the registers that a kprobe sees. The seventh argument lies on the stack. */
#define ADDRESS_REGISTER 16
#define STACK_REGISTER 19
#define ARGUMENT_REGISTERS(at) at[14], at[13], at[12], at[11], at[9], at[8], at[STACK_REGISTER]
#define SEVENTH_ARGUMENT(slot) READ(__u64, (slot) + 8)
#define RETURN_POPS_BYTES 8
#define READ_RETURN_ADDRESS(into, at) bpf_probe_read_kernel(into, 8, (void *)at[STACK_REGISTER])
/* A kprobe reports the byte after its breakpoint, which may follow an `endbr64`. */
#define KPROBE_OFFSETS 1, 5
/* For each enum user_register: its place among those saved at entry, and DWARF's number. */
#define USER_REGISTER_WORDS 16, 19, 16, 4, 5
#define USER_DWARF_NUMBERS -1, 7, 16, 6, 3
#define USER_ADDRESS_MASK (~0ULL)
/* For finding a thunk's caller: the stack pointer's place in a sample's context, and `call`. */
#define SAMPLED_SP_WORD 19
#define CALL_BYTES 5
#define CALL_OPCODE 0xe8
/* A retpoline is named for the register that holds its target. In the order of a sample's. */
#define GENERAL_REGISTERS 15
#define REGISTER_SUFFIXES                                                                          \
    "r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx",       \
        "rsi", "rdi"

#elif defined(__TARGET_ARCH_arm64) || defined(__aarch64__)

#define NATIVE_ABI "arm64"
#define COMPAT_ABI "arm"
#define NATIVE_NUMBER(x86_64, i386, arm64) (arm64)
#define COMPAT_NUMBER(x86_64, i386, arm64) (-1)
#define COMPAT_FIELD thread_info.flags
#define COMPAT_BIT (1 << 22) /* TIF_32BIT */
#define SAVED_SYSCALL_NUMBER syscallno
#define ENDS_IN_SYSCALL(bytes) ((bytes) == 0xd4000001) /* svc #0 */
#define SYSCALL_PREFIX "__arm64_sys_"
#define ADDRESS_REGISTER 32
#define STACK_REGISTER 31
#define ARGUMENT_REGISTERS(at) at[0], at[1], at[2], at[3], at[4], at[5], at[6]
#define SEVENTH_ARGUMENT(slot) (slot)
#define RETURN_POPS_BYTES 0
#define READ_RETURN_ADDRESS(into, at) (*(into) = at[30])
#define KPROBE_OFFSETS 0, 4
#define USER_REGISTER_WORDS 32, 31, 30, 29, 19
#define USER_DWARF_NUMBERS -1, 31, 30, 29, 19
#define USER_ADDRESS_MASK (~0ULL >> 16) /* without a signature */

#else
#error "kptiprof's probes support x86-64 and arm64"
#endif
