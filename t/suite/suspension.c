/* SPDX-License-Identifier: BSD-3-Clause */
/* Communicators that give back their memory, and take it again. */
#include "config.h"

#include "batch.h"

static void member_expect_stats(const struct member *m, bool suspended)
{
    ncclComm_t comm = m->seats[0].comm;
    const uint64_t total = comm_stat(comm, ncclStatGpuMemTotal);
    EXPECT(comm_stat(comm, ncclStatGpuMemSuspended) == suspended);
    EXPECT(total ==
           comm_stat(comm, ncclStatGpuMemSuspend) + comm_stat(comm, ncclStatGpuMemPersist));
    EXPECT((total > 0) == (suite.backend->gpu && crew.team > 1));
    RETURNS(member_call_idly(m), suspended ? ncclInvalidUsage : ncclSuccess);
    DENIED(suspended ? ncclCommSuspend(comm, NCCL_SUSPEND_MEM) : ncclCommResume(comm),
           ncclInvalidUsage, "suspended");
}

/* The calls are still queued when it begins. It can be split, and destroyed, while suspended. */
static void case_suspend(int)
{
    struct batch *batch = batch_create();
    batch_add_sample(batch, 0);
    batch_load(batch);
    batch_issue(batch, 0, batch->count);
    crew_barrier();
    team_suspend(0);
    batch_check(batch);
    batch_destroy(batch);
    FOR_MEMBERS (m)
        member_expect_stats(m, true);
    team_resume(0);
    FOR_MEMBERS (m)
        member_expect_stats(m, false);
    team_verify(0);
    team_suspend(0);
    team_mirror();
    team_verify(1);
}

/* Suspending is refused if that would lose the message, which arrives either way. */
static void case_suspend_unread(int)
{
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.kind = MESSAGE, .type = ncclInt32, .count = 9, .peer = 1});
    batch_load(batch);
    FOR_MEMBERS (m) {
        ncclComm_t comm = m->seats[0].comm;
        const bool loses = comm_stat(comm, ncclStatGpuMemSuspend) > 0;
        if (m->rank == 0)
            batch_issue(batch, 0, 1);
        DENIED(ncclCommSuspend(comm, NCCL_SUSPEND_MEM), loses ? ncclInvalidUsage : ncclSuccess,
               loses ? "ncclRecv" : "");
        if (!loses)
            MUST(ncclCommResume(comm));
        if (m->rank == 1)
            batch_issue(batch, 0, 1);
    }
    batch_check(batch);
    batch_destroy(batch);
}

void suspension_register(void)
{
    case_add((struct test_case){.run = case_suspend}, "members/suspend");
    case_add((struct test_case){.run = case_suspend, .ranks = 1}, "members/suspend-alone");
    case_add((struct test_case){.run = case_suspend_unread,
                                .ranks = 2,
                                .traits = NEEDS_GPU | NEEDS_THREADS | NEEDS_ONE_HOST},
             "members/suspend-unread");
}
