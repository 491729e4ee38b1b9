/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets up and tears down a rank that spans islands. */
#include "config.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/host.h"
#include "span/fabric.h"
#include "span/pieces.h"
#include "tcp/tcp.h"

#define PAGE_BYTES (64 * TUTTI_KIB)

static size_t span_working_bytes(const struct tutti_span *span)
{
    if (span->one_sided)
        return SPAN_SIDED_BYTES;
    return tutti_max(SPAN_CHUNKS * span->scratch, (uint64_t)SPAN_SLOTS * SPAN_PIECE);
}

/* A share is the working memory, the bounce buffers, the ferry, and the scales of each chunk. */
static int span_map(struct tutti_span *span, const struct tutti_meeting *meeting)
{
    const struct tutti_map *map = span->map;
    const int rank = span->member->rank;
    const int ranks = tutti_map_size(map, map->host_of[rank]);
    const size_t lines = tutti_round_up(tutti_near_bytes(ranks), PAGE_BYTES);
    const size_t ferry = span_working_bytes(span) + 4 * (size_t)TUTTI_SMALL_BYTES;
    const size_t scales = ferry + 2 * (size_t)TUTTI_FERRY_BYTES;
    const size_t stride =
        tutti_round_up(scales + SPAN_CHUNKS * sizeof(uint64_t) * (size_t)map->widest, PAGE_BYTES);
    const size_t bytes = tutti_round_up(lines + (size_t)ranks * stride, 2 * TUTTI_MIB);
    const int rc = meeting->near ? tutti_segment_share(meeting->near, bytes, &span->segment, NULL)
                                 : tutti_segment_create(bytes, &span->segment);
    if (rc)
        return rc;
    span->near = (struct tutti_near_setup){map, rank, &span->mail.inbox, span->segment.base,
                                           .host = {span->segment.base + lines, stride}};
    span->share = span->near.host.base + (size_t)map->index_of[rank] * stride;
    span->ferry = tutti_ferry_make(span->share + ferry, &span->near.mover);
    span->mail.inbox.bell = tutti_near_bell(span->segment.base, map->index_of[rank]);
    for (size_t i = 0; i < SPAN_CHUNKS; i++)
        span->flights[i].scales = (uint64_t *)(span->share + scales) + i * (size_t)map->widest;
    return meeting->near ? tutti_near_create(&span->near, &span->mail.near) : TUTTI_OK;
}

/* The processors that fall to this rank. Several hosts may be on one machine. */
static int span_count_processors(const struct tutti_span *span, const struct tutti_meeting *meeting,
                                 int *processors)
{
    const int ranks = tutti_map_size(span->map, span->map->host_of[span->member->rank]);
    const int rc = tutti_host_count_processors(meeting->near, ranks, processors);
    *processors =
        (int)tutti_min((uint64_t)(*processors / ranks),
                       (uint64_t)sysconf(_SC_NPROCESSORS_ONLN) / (uint64_t)meeting->machine_ranks);
    return rc;
}

static int span_allocate(struct tutti_span *span, const struct tutti_meeting *meeting, int pod)
{
    struct tutti_member *member = meeting->member;
    const struct tutti_secret name = tutti_secret_derive(meeting->secret, "frames", "", 0);
    memcpy(&span->mail.comm, name.bytes, sizeof(span->mail.comm));
    span->member = span->mail.member = member;
    span->one_sided = meeting->one_sided;
    span->mail.map = span->map = tutti_map_create(member->ranks, meeting->host_of, pod);
    span->mail.contacts = calloc((size_t)member->ranks, sizeof(struct tutti_contact *));
    if (!span->map || !span->mail.contacts)
        return tutti_fail_memory();
    span->scratch = tutti_route_scratch(span->map);
    return tutti_bench_create(&span->bench, span->map, member->settings.simd);
}

static int span_open(struct tutti_span *span, const struct tutti_meeting *meeting)
{
    struct tutti_mail *mail = &span->mail;
    struct tutti_tcp_card card;
    struct tutti_tcp_card *cards;
    int processors = 0;
    int rc = span_count_processors(span, meeting, &processors);
    /* A GPU rank has its engine's thread besides the program's. */
    const int spare = processors - 1 - meeting->on_gpu[span->member->rank];
    span->crowded = spare < 0;
    if (!rc)
        rc = span_map(span, meeting);
    if (!rc)
        rc = tutti_tcp_create(
            span->member, mail->comm, &mail->inbox, spare > 0 ? spare : 0,
            (struct tutti_region){.base = span->share, .bytes = span->near.host.stride}, &card,
            &mail->tcp);
    mail->far = mail->tcp;
    rc = tutti_bootstrap_agree(meeting->world, rc);
    if (!rc)
        rc = tutti_bootstrap_gather(meeting->world, &card, sizeof(card), (void **)&cards);
    if (!rc)
        tutti_tcp_introduce(mail->tcp, cards);
    return rc;
}

int tutti_span_create(const struct tutti_meeting *meeting, int pod, struct tutti_span **spanp)
{
    struct tutti_span *span = calloc(1, sizeof(*span));
    int rc = span ? span_allocate(span, meeting, pod) : tutti_fail_memory();
    rc = tutti_bootstrap_agree(meeting->world, rc);
    if (!rc && span)
        rc = span_open(span, meeting);
    if (rc) {
        tutti_span_destroy(span);
        return rc;
    }
    *spanp = span;
    return TUTTI_OK;
}

struct span_lender {
    struct tutti_span *span;
    const struct tutti_span_gpu *gpu;
};

static int span_lend(void *context, struct tutti_region *region)
{
    const struct span_lender *lender = context;
    if (lender->span->mail.near && !lender->gpu->window.base && !lender->span->one_sided)
        return tutti_fail(TUTTI_ERR_CUDA, "the ranks of its host talk through host memory");
    const int rc = lender->gpu->device(lender->gpu->context, region);
    if (!rc)
        lender->span->gpu_share = region->base;
    return rc;
}

static const struct tutti_wire *span_tcp_wire(const struct tutti_meeting *meeting)
{
    for (int rank = 0; rank < meeting->member->ranks; rank++) {
        if (meeting->on_gpu[rank])
            return &tutti_wire_tcp;
    }
    return &tutti_wire_host_tcp;
}

int tutti_span_connect(struct tutti_span *span, const struct tutti_meeting *meeting,
                       const struct tutti_span_gpu *gpu, int status)
{
    struct span_lender lender = {span, gpu};
    struct tutti_fabric fabric = {0};
    if (gpu && gpu->window.base) {
        span->near.gpu = gpu->window;
        span->gpu_share =
            gpu->window.base + (size_t)span->map->index_of[span->member->rank] * gpu->window.stride;
    }
    const struct tutti_fabric_setup setup = {
        .meeting = meeting,
        .map = span->map,
        .inbox = &span->mail.inbox,
        .tcp = span->mail.tcp,
        .comm = span->mail.comm,
        .bus = gpu ? gpu->bus : NULL,
        .host = {.base = span->share, .bytes = span->near.host.stride, .dmabuf = -1},
        .ferry = &span->ferry.base,
        .device = span_lend,
        .context = &lender};
    int rc = tutti_bootstrap_agree(meeting->world, status);
    if (!rc)
        rc = tutti_fabric_create(&setup, &fabric);
    span->mail.far = fabric.link ? fabric.link : span->mail.tcp;
    if (span->mail.near && meeting->shm_disable && !span->near.gpu.base) {
        span->mail.near->ops->destroy(span->mail.near);
        span->mail.near = NULL;
    }
    span->mail.uses_tcp = span->map->hosts > 1 && !fabric.link;
    span->mail.uses_tcp |= meeting->near && !span->mail.near;
    span->wire = fabric.link ? fabric.wire : span_tcp_wire(meeting);
    snprintf(span->path, sizeof(span->path), "%s%s%s", span->mail.far->ops->name,
             span->map->collnet.rails ? "+CollNet" : "", fabric.reaches_gpu ? ", GPUDirect" : "");
    span->reaches_gpu = fabric.reaches_gpu;
    span->enrolment = fabric.enrolment;
    return rc;
}

void tutti_span_withdraw_gpu(struct tutti_span *span)
{
    if (span->enrolment)
        span->mail.far->ops->dismiss(span->mail.far, span->enrolment);
    span->enrolment = NULL;
}

/* Each landing carries its keys, so no peer needs to hear of the new ones. */
int tutti_span_offer_gpu(struct tutti_span *span, const struct tutti_span_gpu *gpu)
{
    struct tutti_region region;
    if (!span->reaches_gpu)
        return TUTTI_OK;
    int rc = gpu->device(gpu->context, &region);
    if (rc)
        return rc;
    rc = span->mail.far->ops->enrol(span->mail.far, &region, &span->enrolment);
    if (region.dmabuf >= 0)
        close(region.dmabuf);
    return rc;
}

void tutti_span_halt(struct tutti_span *span)
{
    tutti_sided_stop(span->sided);
    tutti_mail_depart(&span->mail, TUTTI_ABORTED, "");
}

void tutti_span_close(struct tutti_span *span, enum tutti_presence how)
{
    if (!span || !span->mail.tcp)
        return;
    struct tutti_mail *mail = &span->mail;
    tutti_sided_stop(span->sided);
    tutti_mail_depart(mail, how, "");
    if (mail->far != mail->tcp)
        mail->far->ops->destroy(mail->far);
    mail->tcp->ops->destroy(mail->tcp);
    mail->far = mail->tcp = NULL;
}

void tutti_span_destroy(struct tutti_span *span)
{
    if (!span)
        return;
    tutti_span_close(span, TUTTI_ABORTED);
    if (span->mail.near)
        span->mail.near->ops->destroy(span->mail.near);
    tutti_mail_clear(&span->mail);
    tutti_sided_destroy(span->sided);
    for (struct span_flight *flight = span->flights; flight < span->flights + SPAN_SLOTS;
         flight++) {
        free(flight->program.ops);
        free(flight->requests);
        free(flight->tickets);
    }
    tutti_bench_destroy(&span->bench);
    tutti_segment_unmap(&span->segment);
    free(span->chains);
    free(span->map);
    free(span);
}

struct tutti_span_memory tutti_span_memory(const struct tutti_span *span)
{
    char *base = span->near.host.base;
    const struct tutti_region share = {.base = span->share, .bytes = span->near.host.stride};
    /* Its kernels use no peer's share, and its GPU memory only proves GPUDirect. */
    if (span->one_sided)
        return (struct tutti_span_memory){share, share, NULL, TUTTI_MIB};
    return (struct tutti_span_memory){
        .all = {.base = base, .bytes = (size_t)(span->segment.base + span->segment.size - base)},
        .share = share,
        .bounce = span->share + span_working_bytes(span),
        .gpu_bytes = span_working_bytes(span)};
}

bool tutti_span_start_early(struct tutti_span *span, const struct tutti_batch *batch,
                            struct tutti_mover *mover)
{
    span->unfed = !mover || !span->mail.far->ops->reaches;
    if (span->unfed)
        tutti_span_start(span, batch, mover);
    return span->unfed;
}

void tutti_span_feed(struct tutti_span *span)
{
    span->unfed = false;
}

struct tutti_link *tutti_span_link(struct tutti_span *span)
{
    return span->mail.far;
}

const char *tutti_span_path(const struct tutti_span *span)
{
    if (span->map->hosts == 1 && span->mail.near)
        return span->near.gpu.base ? "peer access, in pods" : "shared memory";
    return span->path;
}

uint64_t tutti_span_estimate(const struct tutti_span *span, const struct tutti_batch *batch)
{
    return tutti_route_estimate_batch(span->map, span->wire, span->member->rank, batch);
}

bool tutti_span_is_crowded(const struct tutti_span *span)
{
    return span->crowded;
}
