/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "comm/register.h"

#include <stdlib.h>
#include <unistd.h>

#include "cuda/rdma.h"

/* Of all communicators, since ncclMemFree names none. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, tutti_registration) registrations;

static int registration_enrol(struct tutti_registration *registration)
{
    const struct tutti_comm *comm = registration->comm;
    struct tutti_link *link = comm->span ? tutti_span_link(comm->span) : NULL;
    struct tutti_region region = {registration->base, registration->bytes, .dmabuf = -1};
    if (!link || !link->ops->enrol ||
        (comm->place.context && !tutti_rdma_inspect(comm->place, &region)))
        return TUTTI_OK;
    const int rc = link->ops->enrol(link, &region, &registration->enrolment);
    if (region.dmabuf >= 0)
        close(region.dmabuf);
    return rc;
}

/* A buffer works unshared too, so a failure costs only speed. */
static int registration_share(struct tutti_registration *registration)
{
    static atomic_bool warned;
    const struct tutti_comm *comm = registration->comm;
    int rc = registration_enrol(registration);
    if (!rc && comm->gpu && !comm->span)
        rc =
            tutti_gpu_lend(comm->gpu, registration->base, registration->bytes, &registration->loan);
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
    if (registration->enrolment) {
        struct tutti_link *link = tutti_span_link(comm->span);
        link->ops->dismiss(link, registration->enrolment);
    }
    if (registration->loan)
        tutti_gpu_recall(comm->gpu, registration->loan);
    registration->enrolment = NULL;
    registration->loan = 0;
}

int tutti_registration_create(struct tutti_comm *comm, void *base, size_t bytes, bool is_window,
                              struct tutti_registration **registrationp)
{
    struct tutti_registration *registration = malloc(sizeof(*registration));
    if (!registration)
        return tutti_fail_memory();
    *registration = (struct tutti_registration){comm, base, bytes, .is_window = is_window};
    const bool shares = atomic_load(&comm->state) == TUTTI_COMM_STARTED && comm->connected;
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

/* Needs the lock. */
static bool registrations_have(const struct tutti_comm *comm, const void *handle, bool is_window)
{
    const struct tutti_registration *registration = LIST_FIRST(&registrations);
    while (registration && registration != handle)
        registration = LIST_NEXT(registration, link);
    return registration && registration->comm == comm && registration->is_window == is_window;
}

bool tutti_registration_exists(const struct tutti_comm *comm, const void *handle, bool is_window)
{
    pthread_mutex_lock(&lock);
    const bool known = registrations_have(comm, handle, is_window);
    pthread_mutex_unlock(&lock);
    return known;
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
        free(registration);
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
            free(registration);
        }
    }
    pthread_mutex_unlock(&lock);
}
