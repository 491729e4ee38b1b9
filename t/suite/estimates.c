/* SPDX-License-Identifier: BSD-3-Clause */
/* ncclGroupSimulateEnd: what it answers, and that nothing runs. */
#include "config.h"

#include "batch.h"

#include <math.h>

static float estimate_end(void)
{
    ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
    MUST(ncclGroupSimulateEnd(&info));
    return info.estimatedTime;
}

/* A simulation touches no buffer, so one word serves for all. */
static float estimate_of(const struct member *member, enum kind kind, size_t bytes, int calls)
{
    static uint64_t word;
    const struct seat *seat = &member->seats[0];
    const struct op op = {.kind = kind, .type = ncclInt8, .count = bytes, .peer = seat->rank + 1};
    MUST(ncclGroupStart());
    for (int i = 0; i < calls; i++)
        MUST(op_call(&op, &word, &word, ncclSum, seat, member->streams[0]));
    return estimate_end();
}

static void case_times(int)
{
    FOR_MEMBERS (m) {
        for (int kind = 0; kind < KINDS; kind++) {
            const float small = estimate_of(m, kind, 8, 1);
            const float large = estimate_of(m, kind, 256 * MIB, 1);
            const float twice = estimate_of(m, kind, 256 * MIB, 2);
            /* In microseconds. No link of the model takes 256 MiB in less than a millisecond. */
            if (small < 1 || small > 1000 || large < 1000 || fabsf(twice / large - 2) > 0.01F)
                fail("%s takes %g us for 8 bytes, %g us for 256 MiB, and %g us for that twice",
                     shapes[kind].name, small, large, twice);
        }
        const bool slow = estimate_of(m, ALL_REDUCE, 256 * MIB, 1) > 4000;
        EXPECT(seat_mixes_kinds(&m->seats[0]) || slow == seat_spans_hosts(&m->seats[0]));
        EXPECT(estimate_of(m, ALL_REDUCE, 8, 0) == 0);
    }
}

/* A call in place that ran twice would give another sum. */
static void case_dropped(int)
{
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.type = ncclInt32, .count = 1000, .in_place = true});
    batch_load(batch);
    for (int round = 0; round < 3 && crew.count; round++) {
        MUST(ncclGroupStart());
        FOR_MEMBERS (m)
            MUST(batch_call(batch, 0, m));
        if (round == 0)
            EXPECT(estimate_end() > 0);
        else
            REFUSED(ncclGroupSimulateEnd(round == 1 ? NULL : &(ncclSimInfo_t){0}),
                    ncclInvalidArgument, "simInfo");
    }
    /* An inner one only closes its level. */
    MUST(ncclGroupStart());
    MUST(ncclGroupStart());
    batch_issue(batch, 0, 1);
    EXPECT(estimate_end() == NCCL_UNDEF_FLOAT);
    MUST(ncclGroupEnd());
    batch_check(batch);
    batch_destroy(batch);
    RETURNS(ncclGroupSimulateEnd(&(ncclSimInfo_t)NCCL_SIM_INFO_INITIALIZER), ncclInvalidUsage);
}

void estimates_register(void)
{
    case_add((struct test_case){.run = case_times, .ranks = 4}, "estimate/times");
    case_add((struct test_case){.run = case_dropped}, "estimate/dropped");
}
