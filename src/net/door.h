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

/* *address gets the candidates that these settings allow. */
int tutti_door_open(const struct tutti_settings *settings, const struct tutti_secret *secret,
                    tutti_door_fn admit, void *context, struct tutti_door **doorp,
                    struct tutti_address *address);

/* From its return on, admit is not running and will not run. Accepts NULL. */
void tutti_door_close(struct tutti_door *door);

#endif
