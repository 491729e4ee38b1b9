/* SPDX-License-Identifier: BSD-3-Clause */
/* The unique id: the secret that a communicator's ranks share, and where they meet. */
#ifndef TUTTI_COMM_ID_H
#define TUTTI_COMM_ID_H

#include "net/registrar.h"

enum {
    TUTTI_ID_BYTES = 128
};

enum tutti_id_kind {
    TUTTI_ID_PRIVATE, /* for the ranks of one process, which need no registrar */
    TUTTI_ID_RANDOM,  /* its maker keeps the registrar */
    TUTTI_ID_NAMED,   /* every process derives it from NCCL_COMM_ID; rank 0 keeps the registrar */
};

struct tutti_id {
    enum tutti_id_kind kind;
    struct tutti_venue venue;
};

int tutti_id_create(const struct tutti_settings *settings, bool private,
                    char bytes[TUTTI_ID_BYTES]);

/* Fails for an id of another library or release. */
int tutti_id_parse(const char bytes[TUTTI_ID_BYTES], struct tutti_id *id);

#endif
