/* SPDX-License-Identifier: BSD-3-Clause */
/* Requests and their completions. An immediate is a credit, doubled, plus one if a frame came. */
#include "config.h"

#include <endian.h>

#include "util/sync.h"
#include "verbs/parts.h"

static uint64_t traffic_units(const struct tutti_frame *frame)
{
    return tutti_divide_up(sizeof(*frame) + frame->bytes, VERBS_UNIT);
}

static size_t traffic_offset(uint64_t units)
{
    return units % VERBS_UNITS * VERBS_UNIT;
}

void tutti_ib_chain_add(struct verbs_chain *chain, enum ibv_wr_opcode opcode,
                        struct verbs_spot local, struct verbs_spot remote, uint32_t bytes,
                        struct verbs_slip slip)
{
    struct verbs_wire *wire = chain->wire;
    struct ibv_send_wr *request = &chain->requests[chain->count];
    struct ibv_sge *piece = &chain->pieces[chain->count++];
    *piece = (struct ibv_sge){local.address, bytes, local.key};
    *request = (struct ibv_send_wr){.wr_id = (uintptr_t)wire,
                                    .next = request + 1,
                                    .sg_list = piece,
                                    .num_sge = bytes > 0,
                                    .opcode = opcode,
                                    .wr.rdma = {remote.address, remote.key}};
    if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
        request->imm_data = htobe32((wire->read - wire->reported) * 2 + (bytes > 0));
        request->send_flags = bytes && bytes <= wire->rail->inlined ? IBV_SEND_INLINE : 0;
        wire->reported = wire->read;
    }
    tutti_pending_raise(slip.pending);
    wire->slips[wire->posted++ % VERBS_SENDS] = slip;
}

void tutti_ib_chain_post(struct verbs_chain *chain)
{
    struct verbs_wire *wire = chain->wire;
    struct ibv_send_wr *refused;
    if (chain->count == 0)
        return;
    chain->requests[chain->count - 1].next = NULL;
    chain->requests[chain->count - 1].send_flags |= IBV_SEND_SIGNALED;
    wire->slips[(wire->posted - 1) % VERBS_SENDS].last = true;
    const int cause = ibv_post_send(wire->qp, chain->requests, &refused);
    if (cause)
        tutti_ib_wire_kill(wire, strerror(cause));
}

static void traffic_add_frame(struct verbs_chain *chain, const struct tutti_frame *frame,
                              const void *payload, struct verbs_slip slip)
{
    struct verbs_wire *wire = chain->wire;
    const size_t offset = traffic_offset(wire->written);
    char *copy = wire->rings + VERBS_RING + offset;
    memcpy(copy, frame, sizeof(*frame));
    if (frame->bytes)
        memcpy(copy + sizeof(*frame), payload, frame->bytes);
    slip.has_frame = true;
    slip.position = wire->written;
    wire->written += traffic_units(frame);
    tutti_ib_chain_add(chain, IBV_WR_RDMA_WRITE_WITH_IMM,
                       (struct verbs_spot){(uintptr_t)copy, wire->mr->lkey},
                       (struct verbs_spot){wire->theirs.ring + offset, wire->theirs.key},
                       sizeof(*frame) + frame->bytes, slip);
}

/* The frame tells the receiver where to read, if that has to flush. */
static void traffic_add_piece(struct verbs_chain *chain, struct verbs_parcel *parcel,
                              uint32_t share)
{
    const struct verbs_wire *wire = chain->wire;
    const struct verbs_spot source = {(uintptr_t)parcel->data + parcel->sent,
                                      parcel->keys[wire->mine.gid.rail]};
    const struct verbs_spot sink = {parcel->landing.address + parcel->sent,
                                    parcel->landing.keys[wire->theirs.gid.rail]};
    struct tutti_frame frame = parcel->frame;
    frame.landed = tutti_min(frame.landed - parcel->sent, tutti_min(share, wire->rail->largest));
    frame.spare = parcel->landing.flushes && frame.landed;
    frame.bytes = frame.spare ? sizeof(sink) : 0;
    if (frame.landed)
        tutti_ib_chain_add(chain, IBV_WR_RDMA_WRITE, source, sink, frame.landed,
                           (struct verbs_slip){0});
    traffic_add_frame(chain, &frame, &sink,
                      (struct verbs_slip){parcel->pending, .data = parcel->data + parcel->sent,
                                          .sink = sink.address});
    parcel->sent += frame.landed;
}

bool tutti_ib_chain_load(struct verbs_chain *chain, struct verbs_parcel *parcel, uint32_t share)
{
    const struct verbs_wire *wire = chain->wire;
    if (wire->mine.state != VERBS_PROVED || chain->count + 2 > VERBS_CHAIN ||
        wire->posted + 2 > wire->completed + VERBS_SENDS ||
        wire->written + traffic_units(&parcel->frame) > wire->credited + VERBS_UNITS)
        return false;
    if (parcel->is_put)
        traffic_add_piece(chain, parcel, share);
    else
        traffic_add_frame(chain, &parcel->frame, parcel->data,
                          (struct verbs_slip){.pending = parcel->pending});
    return true;
}

void tutti_ib_traffic_signal(struct verbs_wire *wire, enum ibv_wr_opcode opcode)
{
    struct verbs_chain chain;
    chain.wire = wire;
    chain.count = 0;
    tutti_ib_chain_add(&chain, opcode, (struct verbs_spot){0},
                       (struct verbs_spot){wire->theirs.ring, wire->theirs.key}, 0,
                       (struct verbs_slip){0});
    tutti_ib_chain_post(&chain);
}

static int traffic_read_frame(struct verbs_wire *wire)
{
    const char *at = wire->rings + traffic_offset(wire->read);
    struct tutti_frame frame;
    memcpy(&frame, at, sizeof(frame));
    if (frame.bytes > VERBS_EAGER || (frame.spare && !wire->rail->loop))
        return tutti_fail(TUTTI_ERR_INTERNAL, "rank %d sent a malformed frame", wire->peer->rank);
    struct tutti_letter *letter = tutti_letter_create(&frame);
    if (!letter)
        return tutti_fail_memory();
    memcpy(letter->payload, at + sizeof(frame), frame.bytes);
    wire->read += traffic_units(&frame);
    if (frame.spare)
        tutti_ib_flush_hold(wire->rail, letter);
    else
        tutti_inbox_deliver(wire->rail->link->setup.inbox, letter);
    return TUTTI_OK;
}

static int traffic_receive(struct verbs_wire *wire, uint32_t immediate)
{
    wire->peer->greeted = true;
    wire->credited += immediate / 2;
    const int rc = immediate % 2 ? traffic_read_frame(wire) : TUTTI_OK;
    tutti_ib_wire_expect(wire);
    return rc;
}

static void traffic_prove(struct verbs_wire *wire)
{
    wire->mine.state = VERBS_PROVED;
    wire->life.proved = tutti_now();
    wire->has_worked = wire->peer->proved = true;
    if (!wire->mine.generation)
        return;
    tutti_ib_wire_describe(wire, "works again");
    tutti_log(TUTTI_LOG_NET, "%s", tutti_error_text());
}

/* The peer's NIC has acknowledged a chain, so it needs nothing more of this process. */
static void traffic_retire(struct verbs_wire *wire)
{
    for (bool last = false; !last;) {
        const struct verbs_slip *slip = &wire->slips[wire->completed++ % VERBS_SENDS];
        tutti_pending_lower(slip->pending);
        last = slip->last;
    }
    if (wire->peer && wire->mine.state == VERBS_PROVING)
        traffic_prove(wire);
}

static int traffic_complete(const struct ibv_wc *completion)
{
    struct verbs_wire *wire = (struct verbs_wire *)(uintptr_t)(completion->wr_id & ~1ULL);
    const bool is_receive = completion->wr_id & 1;
    if (!wire->qp)
        return TUTTI_OK;
    if (wire->peer)
        tutti_ib_peer_wake(wire->peer);
    if (completion->status != IBV_WC_SUCCESS) {
        wire->life.flushed |= is_receive;
        /* The sends of a dying wire may be yet to complete, and they know the cause. */
        if (!is_receive || wire->completed == wire->posted)
            tutti_ib_wire_kill(wire, ibv.wc_status_str(completion->status));
        return TUTTI_OK;
    }
    if (is_receive)
        return wire->peer ? traffic_receive(wire, be32toh(completion->imm_data)) : TUTTI_OK;
    traffic_retire(wire);
    return TUTTI_OK;
}

static int traffic_drain_queue(const struct verbs_queue *queue)
{
    struct ibv_wc completions[VERBS_CHAIN];
    int rc = TUTTI_OK;
    for (int count = VERBS_CHAIN; count == VERBS_CHAIN && !rc;) {
        count = ibv_poll_cq(queue->cq, VERBS_CHAIN, completions);
        if (count < 0)
            return tutti_fail(TUTTI_ERR_SYSTEM, "ibv_poll_cq failed on %s",
                              queue->rail->port.device);
        for (int i = 0; i < count && !rc; i++)
            rc = traffic_complete(&completions[i]);
    }
    return rc;
}

int tutti_ib_traffic_drain(struct verbs_link *link)
{
    int rc = TUTTI_OK;
    for (const struct verbs_queue *queue = SLIST_FIRST(&link->queues); queue && !rc;
         queue = SLIST_NEXT(queue, link))
        rc = traffic_drain_queue(queue);
    return rc;
}

/* The frame is still in the copy of the ring, and the parcel takes over the slip's count. */
static int traffic_salvage_frame(struct verbs_wire *wire, const struct verbs_slip *slip)
{
    const char *copy = wire->rings + VERBS_RING + traffic_offset(slip->position);
    struct tutti_frame frame;
    memcpy(&frame, copy, sizeof(frame));
    const bool is_put = frame.kind == TUTTI_FRAME_LANDED;
    frame.bytes = is_put ? 0 : frame.bytes;
    struct verbs_parcel *parcel = tutti_ib_parcel_create(
        &frame, is_put ? slip->data : copy + sizeof(frame), slip->pending, frame.bytes);
    if (!parcel)
        return tutti_fail_memory();
    parcel->is_put = is_put;
    parcel->landing.address = slip->sink;
    parcel->origin = (struct verbs_origin){wire->index + 1, wire->mine.generation, slip->position};
    STAILQ_INSERT_TAIL(&wire->rail->link->detours.outgoing, parcel, link);
    return TUTTI_OK;
}

/* A frame for which credit has come has arrived, even if its acknowledgement has not. */
int tutti_ib_traffic_salvage(struct verbs_wire *wire)
{
    int rc = TUTTI_OK;
    while (wire->completed < wire->posted && !rc) {
        const struct verbs_slip *slip = &wire->slips[wire->completed++ % VERBS_SENDS];
        if (slip->has_frame && slip->position >= wire->credited)
            rc = traffic_salvage_frame(wire, slip);
        else
            tutti_pending_lower(slip->pending);
    }
    return rc;
}
