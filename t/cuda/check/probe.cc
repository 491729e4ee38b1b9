/* SPDX-License-Identifier: BSD-3-Clause */
/* Small kernels, some wrong on purpose. */
#include "config.h"

#include "cuda/kernel/device.cuh"
#include "probe.h"

DEV_KERNEL(put, probe)
{
    dev_store<uint64_t>(args.to, args.value);
}

DEV_KERNEL(put_pair, probe)
{
    dev_poke_pair_if(true, reinterpret_cast<dev_vector *>(args.to), {args.value, args.value});
}

DEV_KERNEL(get, probe)
{
    dev_poke(args.to, dev_load<uint64_t>(args.from));
}

/* Appends a decimal digit, so that a word records the order of launches. */
DEV_KERNEL(digit, probe)
{
    dev_poke(args.to, dev_peek(args.to) * 10 + args.value);
}

DEV_KERNEL(await, probe)
{
    while (dev_acquire(args.from) != args.value)
        dev_nap(100);
}

DEV_KERNEL(tire, probe)
{
    for (uint64_t polls = 0; polls < args.value; polls++)
        dev_relax();
}

DEV_KERNEL(trap, probe)
{
    if (dev_thread() == args.value)
        dev_trap();
    for (;;)
        dev_relax();
}

/* Every thread of the grid counts itself, and waits for all the others. */
DEV_KERNEL(meet, probe)
{
    dev_count(args.to);
    while (dev_acquire(args.to) < uint64_t{dev_blocks()} * dev_threads())
        dev_relax();
    if (dev_claim(args.to + 1))
        dev_count(args.to + 2);
}

/* Each thread reads what its neighbour wrote to shared memory, behind a barrier if asked. */
DEV_KERNEL(neighbour, probe)
{
    uint64_t *shared = reinterpret_cast<uint64_t *>(dev_shared());
    shared[dev_thread()] = dev_thread();
    if (args.value)
        dev_team_sync<64>(false);
    dev_poke(args.to + dev_thread(), shared[dev_thread() ^ 1]);
}

DEV_KERNEL(vote, probe)
{
    const bool first = dev_team_sync<64>(dev_thread() == args.value);
    dev_poke(args.to + dev_thread(), first + 2 * dev_team_sync<64>(false));
}

DEV_KERNEL(desert, probe)
{
    if (dev_thread() != args.value)
        dev_team_sync<64>(false);
}

DEV_KERNEL(mismatch, probe)
{
    if (dev_thread() < args.value)
        dev_team_sync<32>(false);
    else
        dev_team_sync<64>(false);
}

DEV_KERNEL(scribble, probe)
{
    dev_shared()[args.value] = 0;
}

DEV_KERNEL(arithmetic, probe)
{
    const float nan = tutti_float_from_bits(static_cast<uint32_t>(args.value));
    float a;
    float b;
    dev_widen_pair<TUTTI_E4M3>(0xc038, a, b);
    const float results[] = {dev_min(0.0F, -0.0F), dev_min(-0.0F, 0.0F), dev_min(nan, b),
                             dev_min(b, nan),      dev_min(nan, nan),    dev_add(nan, a),
                             dev_multiply(a, nan), dev_add(a, 0x1p-24F)};
    uint64_t *to = args.to;
    for (const float result : results)
        dev_poke(to++, tutti_float_bits(result));
    dev_poke(to, dev_narrow_pair<TUTTI_F16>(a, b));
}
