/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Descriptors that a forked child closes. A data loader's copy of a socket would hold its port, and
 * hide from the other end that this process has died.
 */
#ifndef TUTTI_NET_DESCRIPTOR_H
#define TUTTI_NET_DESCRIPTOR_H

/* Precedes the pthread_atfork() of a lock under which the calls below are made. */
void tutti_descriptors_watch_forks(void);

/* Returns fd, which may be -1, and keeps errno. It must end in one of the two calls below. */
int tutti_descriptor_guard(int fd);

/* Returns fd, which is an ordinary descriptor again. */
int tutti_descriptor_release(int fd);

/* Closes *fd unless it is -1, and makes it -1. Keeps errno. */
void tutti_descriptor_close(int *fd);

#endif
