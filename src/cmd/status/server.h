/* SPDX-License-Identifier: BSD-3-Clause */
/* Serves one page over HTTP, to clients that can hold up neither one another nor the caller. */
#ifndef TUTTI_CMD_STATUS_SERVER_H
#define TUTTI_CMD_STATUS_SERVER_H

#include <stdint.h>

struct server;

struct server *server_create(void);
void server_destroy(struct server *server);

/* Takes over a socket that listens already. */
void server_adopt(struct server *server, int fd);

/* address is HOST:PORT or [IPV6]:PORT. Returns the port, which the system chooses if it is 0. */
int server_listen(struct server *server, const char *address);

/* Serves the page until a time, and says whether the descriptor stop became readable first. */
bool server_run(struct server *server, const char *page, uint64_t until, int stop);

#endif
