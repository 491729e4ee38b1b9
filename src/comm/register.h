/* SPDX-License-Identifier: BSD-3-Clause */
/* Buffers that a program has registered, so that peers and NICs can use them with no copy. */
#ifndef TUTTI_COMM_REGISTER_H
#define TUTTI_COMM_REGISTER_H

#include "comm/comm.h"
#include "span/sided.h"

struct tutti_registration {
    struct tutti_comm *comm;
    char *base;
    size_t bytes;
    void *enrolment; /* by the link between hosts, or NULL */
    uint32_t loan;   /* to the GPU ranks of this host, or 0 */
    bool is_window;
    struct tutti_window window;
    bool is_open; /* to puts */
    LIST_ENTRY(tutti_registration) link;
};

/* Local, and waits for no peer. A buffer works unregistered too, so few failures are errors. */
int tutti_registration_create(struct tutti_comm *comm, void *base, size_t bytes,
                              struct tutti_registration **registrationp);

/* Collective over the round. Of a communicator's rounds that overlap, one opens the annex. */
int tutti_registration_create_window(struct tutti_comm *comm, const struct tutti_round *round,
                                     bool opens, void *base, size_t bytes,
                                     struct tutti_registration **registrationp);

/* Fails, naming the argument, unless a handle is one of this communicator's windows. */
int tutti_registration_check_window(const struct tutti_comm *comm, const void *handle,
                                    const char *name);

/* Says whether the handle was one of that kind. Local, bounded, and works after a failure too. */
bool tutti_registration_destroy(const struct tutti_comm *comm, void *handle, bool is_window);

/* Has peers and NICs let go of memory that is about to be freed. The handles stay valid. */
void tutti_registrations_vacate(const void *base, size_t bytes);

/* Precedes the end of the executors, which let go of everything. */
void tutti_registrations_forget(const struct tutti_comm *comm);

#endif
