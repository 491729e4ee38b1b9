/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory that puts may use, registered on every rail. */
#include "config.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "verbs/parts.h"

struct verbs_enrolment {
    struct tutti_region region;
    size_t users;
    struct ibv_mr *mrs[TUTTI_RAILS]; /* NULL once revoked */
    LIST_ENTRY(verbs_enrolment) link;
};

int tutti_ib_enrol_fail(const struct verbs_rail *rail, const char *call, size_t bytes)
{
    /* Each rail pins a region anew, and needs about a mebibyte for its queues and rings. */
    const struct verbs_link *link = rail->link;
    const size_t need = link->rail_count * (link->setup.host.bytes + bytes + TUTTI_MIB);
    const int cause = errno;
    struct rlimit locked;
    if ((cause == ENOMEM || cause == EPERM) && getrlimit(RLIMIT_MEMLOCK, &locked) == 0 &&
        locked.rlim_cur != RLIM_INFINITY)
        return tutti_fail(TUTTI_ERR_SYSTEM,
                          "%s on %s cannot pin memory: ulimit -l is %llu KiB, and this "
                          "communicator alone needs about %llu KiB; raise the limit (ulimit -l "
                          "unlimited, Docker's --ulimit memlock=-1, systemd's LimitMEMLOCK)",
                          call, rail->port.device, locked.rlim_cur / TUTTI_KIB, need / TUTTI_KIB);
    errno = cause;
    tutti_error_describe_errno(call);
    return tutti_fail(TUTTI_ERR_SYSTEM, "%s: %s", rail->port.device, tutti_error_text());
}

static int enrol_register(const struct verbs_rail *rail, const struct tutti_region *region,
                          struct ibv_mr **mr)
{
    const struct verbs_link *link = rail->link;
    struct ibv_pd *domain = rail->device->domain;
    const uintptr_t base = (uintptr_t)region->base;
    /* Completions announce these bytes, so the order in which they land does not matter. */
    const unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                            (region->on_gpu ? IBV_ACCESS_REMOTE_READ : 0) |
                            (link->settings->ib_relaxed_ordering ? IBV_ACCESS_RELAXED_ORDERING : 0);
    if (region->dmabuf >= 0 &&
        (*mr = ibv.reg_dmabuf_mr(domain, region->dmabuf_offset, region->bytes, base, region->dmabuf,
                                 access)))
        return TUTTI_OK;
    char dmabuf[80];
    snprintf(dmabuf, sizeof(dmabuf), "%s",
             region->dmabuf >= 0 ? strerror(errno) : "the driver gave none");
    if ((*mr = ibv.reg_mr(domain, region->base, region->bytes, base, access)))
        return TUTTI_OK;
    if (!region->on_gpu)
        return tutti_ib_enrol_fail(rail, "ibv_reg_mr",
                                   region->base == link->setup.host.base ? 0 : region->bytes);
    return tutti_fail(
        TUTTI_ERR_SYSTEM,
        "%s takes GPU memory neither as a dmabuf (%s) nor plainly (%s); load NVIDIA's "
        "open kernel modules, or nvidia-peermem",
        rail->port.device, dmabuf, strerror(errno));
}

static void enrol_deregister(struct verbs_enrolment *enrolment)
{
    for (size_t i = 0; i < TUTTI_RAILS && enrolment->mrs[i]; i++) {
        ibv.dereg_mr(enrolment->mrs[i]);
        enrolment->mrs[i] = NULL;
    }
}

/* The newest that covers a range, since it is the likeliest to outlast a put. Needs the lock. */
static struct verbs_enrolment *enrol_search(struct verbs_link *link, const char *address,
                                            size_t bytes)
{
    for (struct verbs_enrolment *enrolment = LIST_FIRST(&link->enrolments); enrolment;
         enrolment = LIST_NEXT(enrolment, link)) {
        if (tutti_region_holds(&enrolment->region, address, bytes) && enrolment->mrs[0])
            return enrolment;
    }
    return NULL;
}

/* Registering is slow, so it is done outside the lock that puts take. */
static int enrol_create(struct verbs_link *link, const struct tutti_region *region, void **handle)
{
    struct verbs_enrolment *enrolment = calloc(1, sizeof(*enrolment));
    if (!enrolment)
        return tutti_fail_memory();
    *enrolment = (struct verbs_enrolment){.region = *region, .users = 1};
    for (size_t i = 0; i < link->rail_count; i++) {
        const int rc = enrol_register(&link->rails[i], region, &enrolment->mrs[i]);
        if (rc) {
            enrol_deregister(enrolment);
            free(enrolment);
            return rc;
        }
    }
    pthread_mutex_lock(&link->lock);
    LIST_INSERT_HEAD(&link->enrolments, enrolment, link);
    pthread_mutex_unlock(&link->lock);
    *handle = enrolment;
    return TUTTI_OK;
}

int tutti_ib_enrol_add(struct tutti_link *base, const struct tutti_region *region, void **handle)
{
    struct verbs_link *link = verbs_of(base);
    *handle = NULL;
    if (region->on_gpu && !link->reaches_gpu)
        return TUTTI_OK;
    pthread_mutex_lock(&link->lock);
    struct verbs_enrolment *cover = enrol_search(link, region->base, region->bytes);
    /* A larger one must not live on for this: the rest of its memory may be unmapped by then. */
    if (cover && cover->region.bytes != region->bytes)
        cover = NULL;
    if (cover)
        cover->users++;
    pthread_mutex_unlock(&link->lock);
    *handle = cover;
    return cover ? TUTTI_OK : enrol_create(link, region, handle);
}

bool tutti_ib_enrol_dismiss(struct tutti_link *base, void *handle)
{
    struct verbs_link *link = verbs_of(base);
    pthread_mutex_lock(&link->lock);
    struct verbs_enrolment *enrolment = LIST_FIRST(&link->enrolments);
    while (enrolment && enrolment != handle)
        enrolment = LIST_NEXT(enrolment, link);
    const bool known = enrolment != NULL;
    const bool unused = known && --enrolment->users == 0;
    if (unused)
        LIST_REMOVE(enrolment, link);
    pthread_mutex_unlock(&link->lock);
    if (unused) {
        enrol_deregister(enrolment);
        free(enrolment);
    }
    return known;
}

bool tutti_ib_enrol_reaches(struct tutti_link *base, const char *address, size_t bytes)
{
    struct verbs_link *link = verbs_of(base);
    pthread_mutex_lock(&link->lock);
    const bool found = enrol_search(link, address, bytes) != NULL;
    pthread_mutex_unlock(&link->lock);
    return found;
}

int tutti_ib_enrol_locate(struct verbs_link *link, const char *address, size_t bytes, bool *on_gpu)
{
    pthread_mutex_lock(&link->lock);
    const struct verbs_enrolment *enrolment = enrol_search(link, address, bytes);
    *on_gpu = enrolment && enrolment->region.on_gpu;
    pthread_mutex_unlock(&link->lock);
    return enrolment ? TUTTI_OK : tutti_region_fail(address);
}

int tutti_ib_enrol_find(struct verbs_link *link, const char *address, size_t bytes,
                        uint32_t keys[TUTTI_RAILS], struct verbs_landing *landing)
{
    pthread_mutex_lock(&link->lock);
    const struct verbs_enrolment *enrolment = enrol_search(link, address, bytes);
    if (enrolment && landing)
        *landing = (struct verbs_landing){(uintptr_t)address, enrolment->region.flushes, {0}};
    for (size_t i = 0; enrolment && i < link->rail_count; i++) {
        if (keys)
            keys[i] = enrolment->mrs[i]->lkey;
        if (landing)
            landing->keys[i] = enrolment->mrs[i]->rkey;
    }
    pthread_mutex_unlock(&link->lock);
    return enrolment ? TUTTI_OK : tutti_region_fail(address);
}

void tutti_ib_enrol_revoke(struct verbs_link *link)
{
    pthread_mutex_lock(&link->lock);
    for (struct verbs_enrolment *enrolment = LIST_FIRST(&link->enrolments); enrolment;
         enrolment = LIST_NEXT(enrolment, link))
        enrol_deregister(enrolment);
    pthread_mutex_unlock(&link->lock);
}

void tutti_ib_enrol_forget(struct verbs_link *link)
{
    for (struct verbs_enrolment *enrolment = LIST_FIRST(&link->enrolments), *next; enrolment;
         enrolment = next) {
        next = LIST_NEXT(enrolment, link);
        free(enrolment);
    }
}
