/* SPDX-License-Identifier: BSD-3-Clause */
/* The file that holds a process's records. It exists while there are any. */
#ifndef TUTTI_NET_SHELF_H
#define TUTTI_NET_SHELF_H

#include "net/record.h"

/* A record of zeros. */
int tutti_shelf_take(struct tutti_record **recordp);
void tutti_shelf_return(struct tutti_record *record);

#endif
