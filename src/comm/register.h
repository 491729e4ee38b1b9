/* SPDX-License-Identifier: BSD-3-Clause */
/* Buffers that a program has registered, so that peers and NICs can use them with no copy. */
#ifndef TUTTI_COMM_REGISTER_H
#define TUTTI_COMM_REGISTER_H

#include "comm/comm.h"

struct tutti_registration {
    struct tutti_comm *comm;
    char *base;
    size_t bytes;
    void *enrolment; /* by the link between hosts, or NULL */
    uint32_t loan;   /* to the GPU ranks of this host, or 0 */
    bool is_window;
    LIST_ENTRY(tutti_registration) link;
};

/* Local, and waits for no peer. A buffer works unregistered too, so few failures are errors. */
int tutti_registration_create(struct tutti_comm *comm, void *base, size_t bytes, bool is_window,
                              struct tutti_registration **registrationp);

/* Whether a handle is one of this communicator's, and of that kind. */
bool tutti_registration_exists(const struct tutti_comm *comm, const void *handle, bool is_window);

/* The same, and ends it if so. Local, bounded, and works after a failure too. */
bool tutti_registration_destroy(const struct tutti_comm *comm, void *handle, bool is_window);

/* Has peers and NICs let go of memory that is about to be freed. The handles stay valid. */
void tutti_registrations_vacate(const void *base, size_t bytes);

/* Precedes the end of the executors, which let go of everything. */
void tutti_registrations_forget(const struct tutti_comm *comm);

#endif
