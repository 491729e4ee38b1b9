/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "span/ferry.h"

static struct tutti_mover *ferry_mover(const struct tutti_ferry *ferry)
{
    return *((const struct span_ferry *)ferry)->mover;
}

static uint64_t ferry_start(struct tutti_ferry *ferry, char *to, const char *from, size_t bytes)
{
    struct tutti_mover *mover = ferry_mover(ferry);
    const struct tutti_work copy = {.rows = 1, .bytes = bytes, .from = from, .to = to};
    return mover ? mover->submit(mover, &copy) : 0;
}

static bool ferry_has_finished(struct tutti_ferry *ferry, uint64_t ticket)
{
    return ticket <= ferry_mover(ferry)->finished;
}

struct span_ferry tutti_ferry_make(char *room, struct tutti_mover *const *mover)
{
    return (struct span_ferry){{room, ferry_start, ferry_has_finished}, mover};
}
