/* SPDX-License-Identifier: BSD-3-Clause */
/* What saboteur.so, under LD_PRELOAD, can do to the library's own calls of the C library. */
#ifndef TUTTI_T_SABOTEUR_H
#define TUTTI_T_SABOTEUR_H

#include <stdint.h>

struct saboteur {
    int calls; /* that it knows */
    const char *(*name)(int call);
    long (*uses)(int call); /* since the process began */

    /* Lets so many more uses of a call pass, and fails the next, and all for so long after it. */
    void (*arm)(int call, long passes, long milliseconds);

    /* Damages one in so many of the messages that are sent. */
    void (*garble)(uint64_t seed, unsigned rarity);

    long (*strikes)(void);
};

/* The name of its struct saboteur, for dlsym(). */
#define SABOTEUR_SYMBOL "saboteur"

#endif
