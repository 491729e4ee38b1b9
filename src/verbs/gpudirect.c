/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A rail's wire to itself, which tests GPU memory and flushes it. A completion says that a write
 * has left the NIC, but only a read behind it says that the write has reached the GPU.
 */
#include "config.h"

#include "util/sync.h"
#include "verbs/parts.h"

/* A write takes microseconds from a NIC to a GPU. */
#define LANDING_TIME (100 * TUTTI_MILLISECOND)

enum {
    TEST_BYTES = 256
};

static void loop_add(struct verbs_chain *chain, enum ibv_wr_opcode opcode, const char *host,
                     struct verbs_spot gpu, uint32_t bytes)
{
    tutti_ib_chain_add(chain, opcode, (struct verbs_spot){(uintptr_t)host, chain->wire->mr->lkey},
                       gpu, bytes, (struct verbs_slip){0});
}

void tutti_ib_flush_hold(struct verbs_rail *rail, struct tutti_letter *letter)
{
    letter->next = NULL;
    *(rail->held ? &rail->held_last->next : &rail->held) = letter;
    rail->held_last = letter;
    rail->orphaned = 0;
}

static void flush_deliver_first(struct verbs_rail *rail)
{
    struct tutti_letter *letter = rail->held;
    rail->held = letter->next;
    letter->frame.bytes = letter->frame.spare = 0;
    tutti_inbox_deliver(rail->link->setup.inbox, letter);
}

/* The writes have been acknowledged, so nobody has them to send again. Only time is left. */
static void flush_wait_out(struct verbs_rail *rail)
{
    const uint64_t now = tutti_now();
    if (!rail->orphaned)
        rail->orphaned = now;
    while (rail->held && now - rail->orphaned > LANDING_TIME)
        flush_deliver_first(rail);
}

void tutti_ib_flush_tend(struct verbs_rail *rail)
{
    struct verbs_chain chain;
    if (rail->held && rail->loop->mine.state == VERBS_DEAD) {
        flush_wait_out(rail);
        return;
    }
    if (!rail->held || rail->loop->completed < rail->loop->posted)
        return;
    for (; rail->held && rail->reading > 0; rail->reading--)
        flush_deliver_first(rail);
    chain.wire = rail->loop;
    chain.count = 0;
    for (const struct tutti_letter *letter = rail->held; letter && chain.count < VERBS_CHAIN;
         letter = letter->next) {
        struct verbs_spot spot;
        memcpy(&spot, letter->payload, sizeof(spot));
        loop_add(&chain, IBV_WR_RDMA_READ, rail->loop->rings, spot, 1);
    }
    rail->reading = chain.count;
    tutti_ib_chain_post(&chain);
}

int tutti_ib_flush_restore(struct verbs_rail *rail)
{
    struct verbs_wire *loop = rail->loop;
    if (!rail->link->reaches_gpu || !loop || loop->mine.state != VERBS_DEAD)
        return TUTTI_OK;
    if (!loop->life.buried)
        return tutti_ib_wire_fail(loop);
    rail->reading = 0;
    const int rc = tutti_ib_wire_renew(loop);
    if (rc)
        return rc;
    tutti_ib_wire_join(loop, &loop->mine);
    return loop->mine.state == VERBS_DEAD ? tutti_ib_wire_fail(loop) : TUTTI_OK;
}

static int loop_move(struct verbs_wire *loop, enum ibv_wr_opcode opcode, const char *host,
                     struct verbs_spot gpu, uint32_t bytes)
{
    struct tutti_link *link = &loop->rail->link->base;
    struct verbs_chain chain = {.wire = loop};
    int rc = TUTTI_OK;
    if (loop->mine.state != VERBS_DEAD)
        loop_add(&chain, opcode, host, gpu, bytes);
    tutti_ib_chain_post(&chain);
    for (const uint64_t since = tutti_now(); !rc && loop->completed < loop->posted;) {
        tutti_back_off(since);
        rc = link->ops->poll(link);
    }
    return !rc && loop->mine.state == VERBS_DEAD ? tutti_ib_wire_fail(loop) : rc;
}

/* Writes bytes that begin the loop's ring, and compares what a read then gives. */
static int loop_write_and_check(struct verbs_wire *loop, struct verbs_spot gpu, uint32_t bytes)
{
    char *echo = loop->rings + TEST_BYTES;
    int rc = loop_move(loop, IBV_WR_RDMA_WRITE, loop->rings, gpu, bytes);
    if (!rc)
        rc = loop_move(loop, IBV_WR_RDMA_READ, echo, gpu, bytes);
    if (!rc && memcmp(loop->rings, echo, bytes) != 0)
        rc = tutti_fail(TUTTI_ERR_SYSTEM, "what it wrote did not read back");
    return rc;
}

/* Changes the first bytes twice, which leaves them as they were. */
static int loop_test(struct verbs_rail *rail, struct verbs_spot gpu, uint32_t bytes)
{
    int rc = tutti_ib_wire_create(rail->link, NULL, rail->best, rail->best, &rail->loop);
    if (rc)
        return rc;
    struct verbs_wire *loop = rail->loop;
    tutti_ib_wire_join(loop, &loop->mine);
    rc = loop_move(loop, IBV_WR_RDMA_READ, loop->rings, gpu, bytes);
    for (int pass = 0; pass < 2 && !rc; pass++) {
        for (uint32_t i = 0; i < bytes; i++)
            loop->rings[i] ^= (char)(2 * i + 1);
        rc = loop_write_and_check(loop, gpu, bytes);
    }
    return rc ? tutti_fail(rc, "%s failed a test on GPU memory: %s; check PCIe ACS and the IOMMU",
                           rail->port.device, tutti_error_text())
              : TUTTI_OK;
}

int tutti_verbs_reach_gpu(struct tutti_link *link, const struct tutti_region *region,
                          void **enrolment)
{
    struct verbs_link *verbs = verbs_of(link);
    struct verbs_landing landing;
    void *handle = NULL;
    verbs->reaches_gpu = true;
    int rc = tutti_ib_enrol_add(link, region, &handle);
    if (!rc)
        rc = tutti_ib_enrol_find(verbs, region->base, region->bytes, NULL, &landing);
    for (size_t i = 0; i < verbs->rail_count && !rc; i++)
        rc = loop_test(&verbs->rails[i], (struct verbs_spot){landing.address, landing.keys[i]},
                       tutti_min(region->bytes, TEST_BYTES));
    if (rc)
        tutti_ib_enrol_dismiss(link, handle);
    else
        *enrolment = handle;
    verbs->reaches_gpu = !rc;
    return rc;
}
