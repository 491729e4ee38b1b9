/* SPDX-License-Identifier: BSD-3-Clause */
/* The unique id: the secret that a communicator's ranks share. */
#ifndef TUTTI_COMM_ID_H
#define TUTTI_COMM_ID_H

#include "net/secret.h"
#include "util/settings.h"

enum {
    TUTTI_ID_BYTES = 128
};

int tutti_id_create(const struct tutti_settings *settings, char id[TUTTI_ID_BYTES]);

/* Fails for an id of another library or machine. */
int tutti_id_parse(const char id[TUTTI_ID_BYTES], struct tutti_secret *secret);

#endif
