/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A process listens on one port for as long as it has a door open. A caller that proves a door's
 * secret is handed to that door's owner.
 */
#ifndef TUTTI_NET_DOOR_H
#define TUTTI_NET_DOOR_H

#include "net/address.h"
#include "net/secret.h"
#include "util/settings.h"

struct tutti_door;

/* Takes over a nonblocking socket. It runs on the listening thread, and must not wait. */
typedef void (*tutti_door_fn)(void *context, int fd);

/*
 * *address gets the candidates that these settings allow. No two doors of a process may have the
 * same secret.
 */
int tutti_door_open(const struct tutti_settings *settings, const struct tutti_secret *secret,
                    tutti_door_fn admit, void *context, struct tutti_door **doorp,
                    struct tutti_address *address);

/* From its return on, admit is not running and will not run. Accepts NULL. */
void tutti_door_close(struct tutti_door *door);

/* An owner that has no thread, and so lives on the listening one. No call may wait. */
struct tutti_keeper {
    /* Takes over a guarded socket (see descriptor.h). The note has TUTTI_NOTE_BYTES, unaligned. */
    void (*admit)(void *context, int fd, const void *note);

    /* Runs after each admit, and at the tutti_now() that it has returned, unless that is 0. */
    uint64_t (*tend)(void *context);

    /* The door has closed. This and tend may be NULL. */
    void (*release)(void *context);
};

/* What tend returns to close its door. */
#define TUTTI_DOOR_DONE UINT64_MAX

struct tutti_door_plan {
    const struct tutti_secret *secret;
    const struct tutti_keeper *keeper;
    void *context;
    struct tutti_address *address; /* as for tutti_door_open(), but given if named */
    unsigned char *local;          /* NULL, or gets a Unix socket's key, and then IP is optional */
    bool named; /* listens at the given address and key, apart from other doors */
    bool exact; /* see tutti_port_listen_named() */
};

/* *doorp is NULL if a named door's key is taken. It is stale once tend has closed the door. */
int tutti_door_open_plan(const struct tutti_settings *settings, const struct tutti_door_plan *plan,
                         struct tutti_door **doorp);

/* For doors that may have closed themselves. */
bool tutti_door_exists(const struct tutti_secret *secret);
void tutti_door_dismiss(const struct tutti_secret *secret);

#endif
