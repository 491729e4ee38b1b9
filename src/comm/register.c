/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "comm/register.h"

#include <stdlib.h>
#include <unistd.h>

#include "comm/annex.h"
#include "cuda/rdma.h"

/* Of all communicators, since ncclMemFree names none. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, tutti_registration) registrations;

/* A forked child may free memory, but has none of its parent's communicators. */
static void registrations_disown(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    LIST_INIT(&registrations);
}

__attribute__((constructor)) static void registrations_watch_forks(void)
{
    pthread_atfork(NULL, NULL, registrations_disown);
}

static int registration_enrol(const struct tutti_registration *registration,
                              struct tutti_span *span, void **enrolment)
{
    const struct tutti_comm *comm = registration->comm;
    struct tutti_link *link = span ? tutti_span_link(span) : NULL;
    struct tutti_region region = {registration->base, registration->bytes, .dmabuf = -1};
    if (!link || !link->ops->enrol ||
        (comm->place.context && !tutti_rdma_inspect(comm->place, &region)))
        return TUTTI_OK;
    const int rc = link->ops->enrol(link, &region, enrolment);
    if (region.dmabuf >= 0)
        close(region.dmabuf);
    return rc;
}

static void registration_dismiss(struct tutti_span *span, void **enrolment)
{
    if (*enrolment)
        tutti_span_link(span)->ops->dismiss(tutti_span_link(span), *enrolment);
    *enrolment = NULL;
}

/* A buffer works unshared too, so a failure costs only speed. */
static int registration_share(struct tutti_registration *registration)
{
    static atomic_bool warned;
    const struct tutti_comm *comm = registration->comm;
    int rc = comm->gpu ? tutti_gpu_lend(comm->gpu, registration->base, registration->bytes,
                                        registration->is_window, &registration->loan)
                       : TUTTI_OK;
    if (!rc)
        rc = registration_enrol(registration, comm->span, &registration->enrolment);
    if (!rc && registration->is_window)
        rc = registration_enrol(registration, tutti_annex_get(comm).span,
                                &registration->window.enrolment);
    if (rc && comm->member.settings.strict)
        return tutti_fail_strictly(rc, "the buffer would be copied");
    if (rc && !atomic_exchange(&warned, true))
        tutti_warn_about(
            tutti_member_tags(&comm->member, TUTTI_MESSAGE_NOT_REGISTERED, TUTTI_NO_PEER, NULL),
            "a registered buffer will be copied: %s", tutti_error_text());
    return TUTTI_OK;
}

static void registration_withdraw(struct tutti_registration *registration)
{
    const struct tutti_comm *comm = registration->comm;
    struct tutti_span *annex = tutti_annex_get(comm).span;
    if (registration->is_open)
        tutti_sided_remove(annex, &registration->window);
    registration_dismiss(annex, &registration->window.enrolment);
    registration_dismiss(comm->span, &registration->enrolment);
    if (registration->loan)
        tutti_gpu_recall(comm->gpu, registration->loan);
    registration->is_open = false;
    registration->loan = 0;
}

static void registration_free(struct tutti_registration *registration)
{
    free(registration->window.panes);
    free(registration);
}

static int registration_create(struct tutti_registration model,
                               struct tutti_registration **registrationp)
{
    struct tutti_registration *registration = malloc(sizeof(*registration));
    if (!registration)
        return tutti_fail_memory();
    *registration = model;
    const bool shares =
        atomic_load(&model.comm->state) == TUTTI_COMM_STARTED && model.comm->connected;
    const int rc = shares ? registration_share(registration) : TUTTI_OK;
    if (rc) {
        registration_withdraw(registration);
        free(registration);
        return rc;
    }
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&registrations, registration, link);
    pthread_mutex_unlock(&lock);
    *registrationp = registration;
    return TUTTI_OK;
}

int tutti_registration_create(struct tutti_comm *comm, void *base, size_t bytes,
                              struct tutti_registration **registrationp)
{
    return registration_create((struct tutti_registration){comm, base, bytes, .is_window = false},
                               registrationp);
}

/* Waits for the loan, so that all puts to the window go one way, and so keep their order. */
static int registration_open(struct tutti_registration *registration, struct tutti_bootstrap *world,
                             int status)
{
    const struct tutti_comm *comm = registration ? registration->comm : NULL;
    bool mapped = false;
    int rc = status;
    if (!rc && registration->loan)
        rc = tutti_gpu_await_loan(comm->gpu, registration->loan, &mapped);
    const int agreed = tutti_bootstrap_agree(world, rc);
    if (rc || agreed)
        return rc ? rc : agreed;
    const struct tutti_pane mine = {(uintptr_t)registration->base, registration->bytes,
                                    mapped ? registration->loan : 0,
                                    comm->gpu && !tutti_gpu_is_pageable(registration->base)};
    rc = tutti_bootstrap_gather(world, &mine, sizeof(mine), (void **)&registration->window.panes);
    registration->is_open = !rc && tutti_annex_get(comm).span;
    if (registration->is_open)
        tutti_sided_add(comm->annex.span, &registration->window);
    /* No rank puts before all have the window. */
    return tutti_bootstrap_agree(world, rc);
}

int tutti_registration_create_window(struct tutti_comm *comm, const struct tutti_round *round,
                                     bool opens, void *base, size_t bytes,
                                     struct tutti_registration **registrationp)
{
    struct tutti_registration model = {comm, base, bytes, .is_window = true};
    struct tutti_registration *registration = NULL;
    struct tutti_bootstrap *world = NULL;
    memcpy(&model.window.number, tutti_secret_derive(&round->secret, "window", "", 0).bytes,
           sizeof(model.window.number));
    int rc = tutti_comm_convene(comm, round, &comm->member, &world);
    if (!rc)
        rc = opens ? tutti_annex_open(comm, &round->secret, world) : tutti_annex_await(comm);
    if (!rc) {
        rc = registration_create(model, &registration);
        rc = registration_open(registration, world, rc);
    }
    tutti_bootstrap_destroy(world);
    if (rc)
        tutti_registration_destroy(comm, registration, true);
    else
        *registrationp = registration;
    return rc;
}

/* Needs the lock. */
static bool registrations_have(const struct tutti_comm *comm, const void *handle, bool is_window)
{
    const struct tutti_registration *registration = LIST_FIRST(&registrations);
    while (registration && registration != handle)
        registration = LIST_NEXT(registration, link);
    return registration && registration->comm == comm && registration->is_window == is_window;
}

int tutti_registration_check_window(const struct tutti_comm *comm, const void *handle,
                                    const char *name)
{
    pthread_mutex_lock(&lock);
    const bool known = registrations_have(comm, handle, true);
    pthread_mutex_unlock(&lock);
    return known ? TUTTI_OK
                 : tutti_fail(TUTTI_ERR_ARGUMENT, "%s (%p) is not a window of this communicator",
                              name, handle);
}

bool tutti_registration_destroy(const struct tutti_comm *comm, void *handle, bool is_window)
{
    struct tutti_registration *registration = handle;
    pthread_mutex_lock(&lock);
    const bool known = registrations_have(comm, handle, is_window);
    if (known)
        LIST_REMOVE(registration, link);
    pthread_mutex_unlock(&lock);
    if (known) {
        registration_withdraw(registration);
        registration_free(registration);
    }
    return known;
}

void tutti_registrations_vacate(const void *base, size_t bytes)
{
    pthread_mutex_lock(&lock);
    for (struct tutti_registration *registration = LIST_FIRST(&registrations); registration;
         registration = LIST_NEXT(registration, link)) {
        if (tutti_ranges_overlap((uintptr_t)base, bytes, (uintptr_t)registration->base,
                                 registration->bytes))
            registration_withdraw(registration);
    }
    pthread_mutex_unlock(&lock);
}

void tutti_registrations_forget(const struct tutti_comm *comm)
{
    pthread_mutex_lock(&lock);
    for (struct tutti_registration *registration = LIST_FIRST(&registrations), *next; registration;
         registration = next) {
        next = LIST_NEXT(registration, link);
        if (registration->comm == comm) {
            LIST_REMOVE(registration, link);
            if (registration->is_open)
                tutti_sided_remove(comm->annex.span, &registration->window);
            registration_free(registration);
        }
    }
    pthread_mutex_unlock(&lock);
}
