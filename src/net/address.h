/* SPDX-License-Identifier: BSD-3-Clause */
/* The addresses at which a process may be reached. */
#ifndef TUTTI_NET_ADDRESS_H
#define TUTTI_NET_ADDRESS_H

/* Made of bytes, since it travels, and small enough for a unique id. */
struct tutti_address {
    unsigned char machine[8]; /* equal for the processes of one kernel and network namespace */
    unsigned char port[2];
    unsigned char candidates[78]; /* packed, best first */
};

#endif
