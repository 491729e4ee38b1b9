/* SPDX-License-Identifier: BSD-3-Clause */
/* A queue pair and its rings, from creation to death. */
#include "config.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "util/sync.h"
#include "util/thread.h"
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
    void *rings = wire->rings ? wire->rings
                              : mmap(NULL, 2 * VERBS_RING, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (rings == MAP_FAILED)
        return tutti_fail_errno("mmap");
    wire->rings = rings;
    madvise(rings, 2 * VERBS_RING, MADV_DONTFORK);
    wire->mr = ibv.reg_mr(wire->rail->device->domain, rings, 2 * VERBS_RING, (uintptr_t)rings,
                          IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    return wire->mr ? TUTTI_OK : tutti_ib_enrol_fail(wire->rail, "ibv_reg_mr", 0);
}

/* A device tells how much it can inline only by refusing more. */
static int wire_make_pair(struct verbs_wire *wire)
{
    struct verbs_rail *rail = wire->rail;
    for (uint32_t inlined = rail->inlined;; inlined = inlined > 64 ? inlined * 2 / 3 : 0) {
        struct ibv_qp_init_attr wish = {.send_cq = wire->cq,
                                        .recv_cq = wire->cq,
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

void tutti_ib_wire_expect(struct verbs_wire *wire)
{
    /* The low bit tells a receive from a send, which a failed completion does not. */
    struct ibv_recv_wr request = {.wr_id = (uintptr_t)wire | 1};
    struct ibv_recv_wr *refused;
    const int cause = ibv_post_recv(wire->qp, &request, &refused);
    if (cause)
        tutti_ib_wire_kill(wire, strerror(cause));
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
    if (errno)
        return tutti_fail_errno("ibv_modify_qp");
    for (int i = 0; i < VERBS_RECEIVES; i++)
        tutti_ib_wire_expect(wire);
    wire->mine.ring = (uintptr_t)wire->rings;
    wire->mine.key = wire->mr->rkey;
    wire->mine.number = wire->qp->qp_num;
    /* The number may have been in use, so stray packets must not fit the sequence. */
    wire->mine.sequence = tutti_now() & SEQUENCE_MASK;
    return TUTTI_OK;
}

/* The queue and the rings serve all generations. */
static void wire_equip(struct verbs_wire *wire)
{
    int rc = tutti_ib_rail_refresh(wire->rail, &wire->mine.gid);
    if (!rc && wire->peer)
        rc = tutti_ib_flush_restore(wire->rail);
    if (!rc && !wire->cq)
        rc = wire_find_queue(wire->rail, &wire->cq);
    if (!rc && !wire->mr)
        rc = wire_make_rings(wire);
    if (!rc)
        rc = wire_make_pair(wire);
    if (!rc)
        rc = wire_start(wire);
    if (rc)
        tutti_ib_wire_kill(wire, tutti_error_text());
}

int tutti_ib_wire_create(struct verbs_link *link, struct verbs_peer *peer,
                         const struct tutti_gid *from, const struct tutti_gid *to,
                         struct verbs_wire **wirep)
{
    struct verbs_wire *wire = calloc(1, sizeof(*wire));
    if (!wire)
        return tutti_fail_memory();
    wire->rail = &link->rails[from->rail];
    wire->peer = peer;
    wire->index = peer ? peer->wire_count : 0;
    wire->mine.gid = *from;
    wire->theirs.gid = *to;
    wire_equip(wire);
    *wirep = wire;
    return TUTTI_OK;
}

int tutti_ib_wire_renew(struct verbs_wire *wire)
{
    uint64_t *tallies = reallocarray(wire->tallies, wire->mine.generation + 1, sizeof(*tallies));
    if (!tallies)
        return tutti_fail_memory();
    wire->tallies = tallies;
    tallies[wire->mine.generation++] = wire->read;
    wire->mine.state = VERBS_NEW;
    wire->written = wire->credited = wire->read = wire->reported = 0;
    wire->life = (struct verbs_life){.their_state = VERBS_NEW};
    if (wire->peer)
        wire->peer->told = false;
    wire_equip(wire);
    return TUTTI_OK;
}

static struct ibv_ah_attr wire_address(const struct verbs_wire *wire)
{
    const struct tutti_settings *settings = wire->rail->link->settings;
    struct ibv_ah_attr address = {
        .grh = {.sgid_index = wire->mine.gid.index,
                .hop_limit = UINT8_MAX,
                .traffic_class = settings->ib_traffic_class > 0 ? settings->ib_traffic_class : 0},
        .dlid = wire->theirs.gid.lid,
        .sl = settings->ib_service_level > 0 ? settings->ib_service_level : 0,
        .is_global = wire->mine.gid.global || wire->theirs.gid.global ||
                     !tutti_gids_share_subnet(&wire->mine.gid, &wire->theirs.gid),
        .port_num = wire->rail->port.number,
    };
    memcpy(address.grh.dgid.raw, wire->theirs.gid.bytes, sizeof(wire->theirs.gid.bytes));
    return address;
}

/* On RoCE the kernel looks up the route and the neighbour here, and fails if there is none. */
static void *wire_connect(void *argument)
{
    struct verbs_wire *wire = argument;
    const struct verbs_end *theirs = &wire->theirs;
    const struct tutti_settings *settings = wire->rail->link->settings;
    struct ibv_qp_attr path = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = tutti_min(wire->mine.gid.mtu, wire->theirs.gid.mtu),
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
    wire->life.refusal = cause;
    atomic_store(&wire->life.joined, true);
    return NULL;
}

static void wire_conclude_join(struct verbs_wire *wire)
{
    if (wire->life.refusal)
        tutti_ib_wire_kill(wire, strerror(wire->life.refusal));
    else if (wire->mine.state == VERBS_NEW)
        wire->mine.state = VERBS_JOINED;
    if (wire->peer)
        wire->peer->told = false;
}

/* A path that is still dead takes a second to say so, for which the other wires must not wait. */
void tutti_ib_wire_join(struct verbs_wire *wire, const struct verbs_end *theirs)
{
    if (wire->mine.state != VERBS_NEW || wire->life.joining)
        return;
    wire->theirs = *theirs;
    wire->life.joining = wire->peer && wire->mine.generation &&
                         !tutti_thread_start(wire_connect, wire, &wire->life.joiner);
    if (wire->life.joining)
        return;
    wire_connect(wire);
    wire_conclude_join(wire);
}

bool tutti_ib_wire_finish_join(struct verbs_wire *wire, bool waits)
{
    if (!wire->life.joining || !(waits || atomic_load(&wire->life.joined)))
        return false;
    pthread_join(wire->life.joiner, NULL);
    wire->life.joining = false;
    wire_conclude_join(wire);
    return true;
}

void tutti_ib_wire_destroy(struct verbs_wire *wire)
{
    if (!wire)
        return;
    if (wire->life.joining)
        pthread_join(wire->life.joiner, NULL);
    if (wire->qp)
        ibv.destroy_qp(wire->qp);
    if (wire->mr)
        ibv.dereg_mr(wire->mr);
    if (wire->rings)
        munmap(wire->rings, 2 * VERBS_RING);
    free(wire->tallies);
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

void tutti_ib_wire_describe(const struct verbs_wire *wire, const char *news)
{
    char from[INET6_ADDRSTRLEN];
    char to[INET6_ADDRSTRLEN];
    const int rank = wire->rail->link->setup.member->rank;
    tutti_error_describe("RDMA from rank %d (%s:%d, GID %d, %s) to rank %d (%s) %s", rank,
                         wire->rail->port.device, wire->rail->port.number, wire->mine.gid.index,
                         wire_name(&wire->mine.gid, from), wire->peer ? wire->peer->rank : rank,
                         wire_name(&wire->theirs.gid, to), news);
}

int tutti_ib_wire_fail(const struct verbs_wire *wire)
{
    tutti_ib_wire_describe(wire, "failed");
    return tutti_fail(wire->peer ? TUTTI_ERR_REMOTE : TUTTI_ERR_SYSTEM, "%s: %s",
                      tutti_error_text(), *wire->life.fate ? wire->life.fate : "no answer");
}

void tutti_ib_wire_kill(struct verbs_wire *wire, const char *fate)
{
    if (wire->mine.state == VERBS_DEAD)
        return;
    snprintf(wire->life.fate, sizeof(wire->life.fate), "%s", fate);
    wire->life.unreported = wire->mine.state == VERBS_PROVED;
    wire->life.died = tutti_now();
    wire->mine.state = VERBS_DEAD;
    SLIST_INSERT_HEAD(&wire->rail->link->fallen, wire, next_fallen);
    tutti_ib_wire_fail(wire);
    tutti_log(TUTTI_LOG_NET, "%s", tutti_error_text());
}
