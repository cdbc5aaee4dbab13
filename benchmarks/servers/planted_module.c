// SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only
/* Makes each call of one kernel function first run so many instructions. For x86-64 guests.
 *
 *   insmod planted_module.ko target=ADDRESS instructions=N
 */
#include <linux/ftrace.h>
#include <linux/module.h>

typedef long function(long, long, long, long, long, long, long, long);

static unsigned long target, instructions;
module_param(target, ulong, 0);
module_param(instructions, ulong, 0);

static noinline long planted_work(long a, long b, long c, long d, long e, long f, long g, long h)
{
    unsigned long rounds = instructions / 2 + 1;

    asm volatile("1: dec %0; jnz 1b" : "+r"(rounds));
    return ((function *)(target + MCOUNT_INSN_SIZE))(a, b, c, d, e, f, g, h);
}

static void notrace divert(unsigned long ip, unsigned long caller, struct ftrace_ops *ops,
                           struct ftrace_regs *registers)
{
    ftrace_get_regs(registers)->ip = (unsigned long)planted_work;
}

static struct ftrace_ops diversion = {
    .func = divert,
    .flags = FTRACE_OPS_FL_SAVE_REGS | FTRACE_OPS_FL_IPMODIFY,
};

static int __init plant(void)
{
    return ftrace_set_filter_ip(&diversion, target, 0, 0) ?: register_ftrace_function(&diversion);
}

static void __exit remove(void)
{
    unregister_ftrace_function(&diversion);
}

module_init(plant);
module_exit(remove);
MODULE_LICENSE("Dual BSD/GPL");
