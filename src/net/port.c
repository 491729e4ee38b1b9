/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/port.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

#include "net/descriptor.h"
#include "util/error.h"

int tutti_port_range_parse(const char *text, struct tutti_port_range *range)
{
    char *end;
    const long low = strtol(text, &end, 10);
    end += strspn(end, " ");
    const long high = *end == '-' ? strtol(end + 1, &end, 10) : low;
    if (*text && (*end || low < 1 || high < low || high > UINT16_MAX))
        return tutti_fail(TUTTI_ERR_ARGUMENT,
                          "TUTTI_PORT_RANGE is \"%s\", but must be LOW-HIGH or one port, from 1 "
                          "to 65535",
                          text);
    *range = (struct tutti_port_range){(int)low, (int)high};
    return TUTTI_OK;
}

/* Seconds until a silent peer is first asked whether it is there. */
enum {
    EARLY_SILENCE = 1,
    SETTLED_SILENCE = 60,
    SETTLED_INTERVAL = 10, /* and from then on */
};

/* An accepted socket inherits its listener's options. */
static int port_socket(int family)
{
    static const int options[][3] = {
        {SOL_SOCKET, SO_REUSEADDR, 1},
        {IPPROTO_IPV6, IPV6_V6ONLY, 0},
        {IPPROTO_TCP, TCP_NODELAY, 1},
        /* A host that is silent for five minutes is gone. */
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, SETTLED_SILENCE},
        {IPPROTO_TCP, TCP_KEEPINTVL, SETTLED_INTERVAL},
        {IPPROTO_TCP, TCP_KEEPCNT, 24},
    };
    const int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    for (size_t i = 0; fd >= 0 && i < sizeof(options) / sizeof(options[0]); i++)
        setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof(int));
    return tutti_descriptor_guard(fd);
}

static int port_bind(const union tutti_endpoint *endpoint)
{
    int fd = port_socket(endpoint->any.sa_family);
    if (fd >= 0 && (bind(fd, &endpoint->any, sizeof(*endpoint)) || listen(fd, INT_MAX)))
        tutti_descriptor_close(&fd);
    return fd;
}

static int port_bind_all(int port)
{
    union tutti_endpoint all = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    const int fd = port_bind(&all);
    all.any.sa_family = AF_INET;
    return fd >= 0 || errno == EADDRINUSE ? fd : port_bind(&all);
}

int tutti_port_listen(struct tutti_port_range range, int *fd, int *port)
{
    /* Even a port of the kernel's choice can be lost to another process between bind and listen. */
    const int tries = range.low ? range.high - range.low + 1 : 8;
    int tried = 0;
    do
        *fd = port_bind_all(range.low ? range.low + tried : 0);
    while (*fd < 0 && (errno == EADDRINUSE || errno == EACCES) && ++tried < tries);
    if (tried == tries && range.low)
        return tutti_fail(TUTTI_ERR_SYSTEM,
                          "no port from %d to %d is free (%s); TUTTI_PORT_RANGE needs one for "
                          "each process on a host",
                          range.low, range.high, strerror(errno));
    union tutti_endpoint bound = {0};
    socklen_t size = sizeof(bound);
    if (*fd < 0 || getsockname(*fd, &bound.any, &size)) {
        tutti_descriptor_close(fd);
        return tutti_fail_errno("listening on a TCP port");
    }
    *port = ntohs(bound.v4.sin_port);
    return TUTTI_OK;
}

int tutti_port_listen_named(const struct tutti_address *address, bool exact, int *fd)
{
    struct tutti_candidate candidates[TUTTI_MOST_CANDIDATES];
    const int count = tutti_address_unpack(address, candidates);
    const int port = tutti_address_port(address);
    *fd = -1;
    errno = EADDRNOTAVAIL;
    for (int i = 0; i < count && *fd < 0 && errno != EADDRINUSE; i++)
        *fd = port_bind(&candidates[i].endpoint);
    /* A host's own name often resolves to loopback for itself alone. */
    if (*fd >= 0 && !exact) {
        tutti_descriptor_close(fd);
        *fd = port_bind_all(port);
    }
    if (*fd >= 0)
        return TUTTI_OK;
    if (errno == EADDRNOTAVAIL)
        return tutti_fail(TUTTI_ERR_USAGE, "NCCL_COMM_ID must name an address of rank 0's host");
    return tutti_fail_errno("listening at NCCL_COMM_ID");
}

/*
 * BBR paces a socket by the rate that it has seen, and collectives come in bursts with rests
 * between them. Pacing cannot be ended once a socket has connected. Any other choice of the
 * system's stays.
 */
static void port_avoid_pacing(int fd)
{
    char name[16] = "";
    socklen_t length = sizeof(name) - 1;
    if (fd >= 0 && getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &length) == 0 &&
        strncmp(name, "bbr", 3) == 0 && setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "cubic", 5))
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", 4);
}

static void port_allow_silence(int fd, int seconds)
{
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof(seconds));
}

static void port_limit_silence(int fd, int interval, int seconds)
{
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &interval, sizeof(interval));
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){1000 * seconds}, sizeof(int));
}

void tutti_port_hasten(int fd, int seconds)
{
    port_allow_silence(fd, EARLY_SILENCE);
    port_limit_silence(fd, EARLY_SILENCE, seconds);
}

void tutti_port_settle(int fd)
{
    port_limit_silence(fd, SETTLED_INTERVAL, 0);
    port_allow_silence(fd, SETTLED_SILENCE);
}

int tutti_port_connect(const union tutti_endpoint *endpoint)
{
    int fd = port_socket(endpoint->any.sa_family);
    port_avoid_pacing(fd);
    /* A listener that closes in mid-handshake leaves the caller connected, and tells it nothing. */
    port_allow_silence(fd, EARLY_SILENCE);
    if (fd >= 0 && connect(fd, &endpoint->any, sizeof(*endpoint)) && errno != EINPROGRESS)
        tutti_descriptor_close(&fd);
    return fd;
}

int tutti_port_outcome(int fd)
{
    union tutti_endpoint ends[2] = {0};
    socklen_t sizes[] = {sizeof(ends[0]), sizeof(ends[1]), sizeof(int)};
    int cause = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &sizes[2]) || cause)
        return cause ? cause : errno;
    if (getsockname(fd, &ends[0].any, &sizes[0]) || getpeername(fd, &ends[1].any, &sizes[1]))
        return ECONNRESET;
    /* A socket that is given the free port that it dials connects to itself. */
    return memcmp(&ends[0], &ends[1], sizes[0]) ? 0 : ECONNREFUSED;
}
