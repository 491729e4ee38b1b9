/* SPDX-License-Identifier: BSD-3-Clause */
/* Requests and their completions. An immediate is a credit, doubled, plus one if a frame came. */
#include "config.h"

#include <endian.h>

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
    if (slip.pending)
        atomic_fetch_add(slip.pending, 1);
    wire->slips[wire->posted++ % VERBS_SENDS] = slip;
}

int tutti_ib_chain_post(struct verbs_chain *chain)
{
    struct verbs_wire *wire = chain->wire;
    struct ibv_send_wr *refused;
    if (chain->count == 0)
        return TUTTI_OK;
    chain->requests[chain->count - 1].next = NULL;
    chain->requests[chain->count - 1].send_flags |= IBV_SEND_SIGNALED;
    wire->slips[(wire->posted - 1) % VERBS_SENDS].last = true;
    const int cause = ibv_post_send(wire->qp, chain->requests, &refused);
    return cause ? tutti_ib_wire_kill(wire, strerror(cause)) : TUTTI_OK;
}

static void traffic_add_frame(struct verbs_chain *chain, const struct tutti_frame *frame,
                              const void *payload, const struct verbs_parcel *parcel)
{
    struct verbs_wire *wire = chain->wire;
    const size_t offset = traffic_offset(wire->written);
    char *copy = wire->rings + VERBS_RING + offset;
    memcpy(copy, frame, sizeof(*frame));
    if (frame->bytes)
        memcpy(copy + sizeof(*frame), payload, frame->bytes);
    wire->written += traffic_units(frame);
    tutti_ib_chain_add(
        chain, IBV_WR_RDMA_WRITE_WITH_IMM, (struct verbs_spot){(uintptr_t)copy, wire->mr->lkey},
        (struct verbs_spot){wire->theirs.ring + offset, wire->theirs.key},
        sizeof(*frame) + frame->bytes,
        (struct verbs_slip){.pending = parcel->pending, .vital = verbs_is_vital(parcel)});
}

/* The frame tells the receiver where to read, if that has to flush. */
static void traffic_add_piece(struct verbs_chain *chain, struct verbs_parcel *parcel,
                              uint32_t share)
{
    const struct verbs_wire *wire = chain->wire;
    const struct verbs_spot source = {(uintptr_t)parcel->data + parcel->sent,
                                      parcel->keys[wire->from->rail]};
    const struct verbs_spot sink = {parcel->landing.address + parcel->sent,
                                    parcel->landing.keys[wire->to->rail]};
    struct tutti_frame frame = parcel->frame;
    frame.landed = tutti_min(frame.landed - parcel->sent, tutti_min(share, wire->rail->largest));
    frame.spare = parcel->landing.flushes && frame.landed;
    frame.bytes = frame.spare ? sizeof(sink) : 0;
    if (frame.landed)
        tutti_ib_chain_add(chain, IBV_WR_RDMA_WRITE, source, sink, frame.landed,
                           (struct verbs_slip){0});
    traffic_add_frame(chain, &frame, &sink, parcel);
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
        traffic_add_frame(chain, &parcel->frame, parcel->data, parcel);
    return true;
}

int tutti_ib_traffic_signal(struct verbs_wire *wire, enum ibv_wr_opcode opcode)
{
    struct verbs_chain chain;
    chain.wire = wire;
    chain.count = 0;
    tutti_ib_chain_add(&chain, opcode, (struct verbs_spot){0},
                       (struct verbs_spot){wire->theirs.ring, wire->theirs.key}, 0,
                       (struct verbs_slip){0});
    return tutti_ib_chain_post(&chain);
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
    return rc ? rc : tutti_ib_wire_expect(wire);
}

/* The peer's NIC has acknowledged a chain, so it needs nothing more of this process. */
static void traffic_retire(struct verbs_wire *wire)
{
    for (bool last = false; !last;) {
        const struct verbs_slip *slip = &wire->slips[wire->completed++ % VERBS_SENDS];
        if (slip->pending)
            atomic_fetch_sub(slip->pending, 1);
        last = slip->last;
    }
    if (wire->peer && wire->mine.state == VERBS_PROVING) {
        wire->mine.state = VERBS_PROVED;
        wire->peer->proved = true;
    }
}

int tutti_ib_traffic_complete(const struct ibv_wc *completion)
{
    struct verbs_wire *wire = (struct verbs_wire *)(uintptr_t)(completion->wr_id & ~1ULL);
    const bool is_receive = completion->wr_id & 1;
    if (wire->peer)
        tutti_ib_peer_wake(wire->peer);
    if (completion->status != IBV_WC_SUCCESS) {
        /* The sends of a dying wire may be yet to complete, and they know the cause. */
        if (is_receive && wire->completed < wire->posted)
            return TUTTI_OK;
        return tutti_ib_wire_kill(wire, ibv.wc_status_str(completion->status));
    }
    if (is_receive)
        return wire->peer ? traffic_receive(wire, be32toh(completion->imm_data)) : TUTTI_OK;
    traffic_retire(wire);
    return TUTTI_OK;
}
