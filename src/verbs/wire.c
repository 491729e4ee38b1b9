/* SPDX-License-Identifier: BSD-3-Clause */
/* A queue pair and its rings, from creation to death. */
#include "config.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "util/sync.h"
#include "verbs/parts.h"

enum {
    /* A wire that dies completes all its requests, signalled or not. */
    WIRE_COMPLETIONS = VERBS_SENDS + VERBS_RECEIVES,
    QUEUE_WIRES = 4095 / WIRE_COMPLETIONS,
    SEQUENCE_MASK = 0xffffff,
};

static int wire_find_queue(struct verbs_rail *rail, struct ibv_cq **cq)
{
    struct verbs_queue *queue = SLIST_FIRST(&rail->link->queues);
    while (queue && (queue->rail != rail || queue->wires == QUEUE_WIRES))
        queue = SLIST_NEXT(queue, link);
    if (!queue) {
        if (!(queue = calloc(1, sizeof(*queue))))
            return tutti_fail_memory();
        queue->rail = rail;
        queue->cq =
            ibv.create_cq(rail->device->context, QUEUE_WIRES * WIRE_COMPLETIONS, NULL, NULL, 0);
        if (!queue->cq) {
            const int rc = tutti_ib_enrol_fail(rail, "ibv_create_cq", 0);
            free(queue);
            return rc;
        }
        SLIST_INSERT_HEAD(&rail->link->queues, queue, link);
    }
    queue->wires++;
    *cq = queue->cq;
    return TUTTI_OK;
}

/* Whole pages of our own, which a fork must not make copy-on-write under the NIC. */
static int wire_make_rings(struct verbs_wire *wire)
{
    void *rings =
        mmap(NULL, 2 * VERBS_RING, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (rings == MAP_FAILED)
        return tutti_fail_errno("mmap");
    wire->rings = rings;
    madvise(rings, 2 * VERBS_RING, MADV_DONTFORK);
    wire->mr = ibv.reg_mr(wire->rail->device->domain, rings, 2 * VERBS_RING, (uintptr_t)rings,
                          IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    return wire->mr ? TUTTI_OK : tutti_ib_enrol_fail(wire->rail, "ibv_reg_mr", 0);
}

/* A device tells how much it can inline only by refusing more. */
static int wire_make_pair(struct verbs_wire *wire, struct ibv_cq *cq)
{
    struct verbs_rail *rail = wire->rail;
    for (uint32_t inlined = rail->inlined;; inlined = inlined > 64 ? inlined * 2 / 3 : 0) {
        struct ibv_qp_init_attr wish = {.send_cq = cq,
                                        .recv_cq = cq,
                                        .cap = {VERBS_SENDS, VERBS_RECEIVES, 1, 1, inlined},
                                        .qp_type = IBV_QPT_RC};
        if ((wire->qp = ibv.create_qp(rail->device->domain, &wish))) {
            rail->inlined = inlined;
            return TUTTI_OK;
        }
        if (inlined == 0)
            return tutti_ib_enrol_fail(rail, "ibv_create_qp", 0);
    }
}

int tutti_ib_wire_expect(struct verbs_wire *wire)
{
    /* The low bit tells a receive from a send, which a failed completion does not. */
    struct ibv_recv_wr request = {.wr_id = (uintptr_t)wire | 1};
    struct ibv_recv_wr *refused;
    errno = ibv_post_recv(wire->qp, &request, &refused);
    return errno ? tutti_fail_errno("ibv_post_recv") : TUTTI_OK;
}

static int wire_start(struct verbs_wire *wire)
{
    struct ibv_qp_attr first = {
        .qp_state = IBV_QPS_INIT,
        .pkey_index = wire->rail->link->settings->ib_pkey_index,
        .port_num = wire->rail->port.number,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | (wire->peer ? 0 : IBV_ACCESS_REMOTE_READ),
    };
    errno = ibv.modify_qp(wire->qp, &first,
                          IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    int rc = errno ? tutti_fail_errno("ibv_modify_qp") : TUTTI_OK;
    for (int i = 0; i < VERBS_RECEIVES && !rc; i++)
        rc = tutti_ib_wire_expect(wire);
    /* The number may have been in use, so stray packets must not fit the sequence. */
    wire->mine = (struct verbs_end){(uintptr_t)wire->rings, wire->mr->rkey, wire->qp->qp_num,
                                    tutti_now() & SEQUENCE_MASK, VERBS_NEW};
    return rc;
}

int tutti_ib_wire_create(struct verbs_link *link, struct verbs_peer *peer,
                         const struct tutti_gid *from, const struct tutti_gid *to,
                         struct verbs_wire **wirep)
{
    struct ibv_cq *cq = NULL;
    struct verbs_wire *wire = calloc(1, sizeof(*wire));
    if (!wire)
        return tutti_fail_memory();
    *wire = (struct verbs_wire){&link->rails[from->rail], peer, from, to, .qp = NULL};
    int rc = wire_find_queue(wire->rail, &cq);
    if (!rc)
        rc = wire_make_rings(wire);
    if (!rc)
        rc = wire_make_pair(wire, cq);
    if (!rc)
        rc = wire_start(wire);
    if (rc)
        tutti_ib_wire_destroy(wire);
    else
        *wirep = wire;
    return rc;
}

static struct ibv_ah_attr wire_address(const struct verbs_wire *wire)
{
    const struct tutti_settings *settings = wire->rail->link->settings;
    struct ibv_ah_attr address = {
        .grh = {.sgid_index = wire->from->index,
                .hop_limit = UINT8_MAX,
                .traffic_class = settings->ib_traffic_class > 0 ? settings->ib_traffic_class : 0},
        .dlid = wire->to->lid,
        .sl = settings->ib_service_level > 0 ? settings->ib_service_level : 0,
        .is_global = wire->from->global || wire->to->global ||
                     !tutti_gids_share_subnet(wire->from, wire->to),
        .port_num = wire->rail->port.number,
    };
    memcpy(address.grh.dgid.raw, wire->to->bytes, sizeof(wire->to->bytes));
    return address;
}

/* On RoCE the kernel looks up the route and the neighbour here, and fails if there is none. */
void tutti_ib_wire_join(struct verbs_wire *wire, const struct verbs_end *theirs)
{
    const struct tutti_settings *settings = wire->rail->link->settings;
    struct ibv_qp_attr path = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = tutti_min(wire->from->mtu, wire->to->mtu),
        .rq_psn = theirs->sequence,
        .sq_psn = wire->mine.sequence,
        .dest_qp_num = theirs->number,
        .ah_attr = wire_address(wire),
        .max_rd_atomic = wire->rail->device->reads,
        .max_dest_rd_atomic = wire->rail->device->reads,
        .min_rnr_timer = 12, /* 0.64 ms */
        .timeout = settings->ib_timeout < 32 ? settings->ib_timeout : 0,
        .retry_cnt = tutti_min(settings->ib_retries, 7),
        .rnr_retry = 7,
    };
    int cause = ibv.modify_qp(wire->qp, &path,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    path.qp_state = IBV_QPS_RTS;
    if (!cause)
        cause = ibv.modify_qp(wire->qp, &path,
                              IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                  IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
    wire->theirs = *theirs;
    wire->mine.state = VERBS_JOINED;
    if (cause)
        tutti_ib_wire_kill(wire, strerror(cause));
}

void tutti_ib_wire_destroy(struct verbs_wire *wire)
{
    if (!wire)
        return;
    if (wire->qp)
        ibv.destroy_qp(wire->qp);
    if (wire->mr)
        ibv.dereg_mr(wire->mr);
    if (wire->rings)
        munmap(wire->rings, 2 * VERBS_RING);
    free(wire);
}

static const char *wire_name(const struct tutti_gid *gid, char text[INET6_ADDRSTRLEN])
{
    if (gid->kind == TUTTI_GID_INFINIBAND) {
        snprintf(text, INET6_ADDRSTRLEN, "LID %d", gid->lid);
        return text;
    }
    const bool is_short = gid->kind == TUTTI_GID_IPV4;
    return inet_ntop(is_short ? AF_INET : AF_INET6, gid->bytes + (is_short ? 12 : 0), text,
                     INET6_ADDRSTRLEN);
}

int tutti_ib_wire_fail(const struct verbs_wire *wire)
{
    char from[INET6_ADDRSTRLEN];
    char to[INET6_ADDRSTRLEN];
    const int rank = wire->rail->link->setup.member->rank;
    return tutti_fail(wire->peer ? TUTTI_ERR_REMOTE : TUTTI_ERR_SYSTEM,
                      "RDMA from rank %d (%s:%d, GID %d, %s) to rank %d (%s) failed: %s", rank,
                      wire->rail->port.device, wire->rail->port.number, wire->from->index,
                      wire_name(wire->from, from), wire->peer ? wire->peer->rank : rank,
                      wire_name(wire->to, to), wire->fate ? wire->fate : "no answer");
}

int tutti_ib_wire_kill(struct verbs_wire *wire, const char *fate)
{
    bool vital = false;
    if (wire->mine.state == VERBS_DEAD)
        return TUTTI_OK;
    wire->mine.state = VERBS_DEAD;
    wire->fate = fate;
    for (uint64_t i = wire->completed; i < wire->posted; i++)
        vital |= wire->slips[i % VERBS_SENDS].vital;
    const int rc = tutti_ib_wire_fail(wire);
    if (!vital)
        tutti_log(TUTTI_LOG_NET, "%s", tutti_error_text());
    return vital ? rc : TUTTI_OK;
}
