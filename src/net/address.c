/* SPDX-License-Identifier: BSD-3-Clause */
/* A packed candidate is one byte of form and tier, and then the address. A zero ends the list. */
#include "config.h"

#include "net/address.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "net/interface.h"
#include "util/error.h"

/* Ranks that were built against older headers must come to the same key. */
#ifndef SO_NETNS_COOKIE
#define SO_NETNS_COOKIE 71
#endif

enum form {
    FORM_END,
    FORM_IPV4,
    FORM_IPV6,
    FORM_LINK_LOCAL, /* the half after fe80::/64 */
};

enum {
    TIERS = 64,
    ROOM = sizeof(((struct tutti_address *)0)->candidates),
};

static const size_t form_bytes[] = {0, 4, 16, 8};
static const unsigned char link_local_prefix[8] = {0xfe, 0x80};

static void key_make(const void *parts, size_t size, unsigned char key[TUTTI_KEY_BYTES])
{
    unsigned char hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, parts, size);
    memcpy(key, hash, TUTTI_KEY_BYTES);
}

/*
 * The kernel is asked each time: a process may be forked into another namespace, or restored on
 * another machine. But one that is short of descriptors, and so finds 0, has not moved.
 */
static uint64_t machine_recall(_Atomic uint64_t *latest, uint64_t found)
{
    if (found)
        atomic_store(latest, found);
    return found ? found : atomic_load(latest);
}

/* The cookie needs no /proc, which a process in a new PID namespace may not be in. */
static uint64_t machine_network(void)
{
    static _Atomic uint64_t latest;
    uint64_t cookie = 0;
    struct stat file;
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0) {
        getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){sizeof(cookie)});
        close(fd);
    }
    cookie = machine_recall(&latest, cookie);
    return cookie || stat("/proc/thread-self/ns/net", &file) ? cookie : file.st_ino;
}

void tutti_kernel_key(unsigned char key[TUTTI_KEY_BYTES])
{
    static _Atomic uint64_t latest;
    char boot[HOST_NAME_MAX + 1] = "";
    uint64_t hash = 0;
    const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read(fd, boot, sizeof(boot)) > 0)
        key_make(boot, sizeof(boot), (unsigned char *)&hash);
    if (fd >= 0)
        close(fd);
    hash = machine_recall(&latest, hash);
    memcpy(key, &hash, TUTTI_KEY_BYTES);
    if (!hash) {
        gethostname(boot, sizeof(boot));
        key_make(boot, sizeof(boot), key);
    }
}

void tutti_machine_key(unsigned char key[TUTTI_KEY_BYTES])
{
    uint64_t parts[2] = {0, machine_network()};
    tutti_kernel_key((unsigned char *)parts);
    key_make(parts, sizeof(parts), key);
}

void tutti_host_key(const struct tutti_settings *settings, unsigned char key[TUTTI_KEY_BYTES])
{
    unsigned char parts[TUTTI_KEY_BYTES + sizeof(settings->host_id)];
    tutti_machine_key(parts);
    memcpy(parts + TUTTI_KEY_BYTES, settings->host_id, sizeof(settings->host_id));
    key_make(parts, TUTTI_KEY_BYTES + strlen(settings->host_id), key);
}

static enum form endpoint_form(const union tutti_endpoint *endpoint)
{
    if (endpoint->any.sa_family == AF_INET)
        return FORM_IPV4;
    return memcmp(&endpoint->v6.sin6_addr, link_local_prefix, 8) ? FORM_IPV6 : FORM_LINK_LOCAL;
}

/* Where the bytes that are packed lie. */
static size_t form_offset(enum form form)
{
    return form == FORM_IPV4 ? offsetof(struct sockaddr_in, sin_addr)
                             : offsetof(struct sockaddr_in6, sin6_addr) + 16 - form_bytes[form];
}

/* Adds a candidate at *used, unless it would pass the limit. */
static void address_pack(struct tutti_address *address, size_t *used, size_t limit,
                         const union tutti_endpoint *endpoint, int tier)
{
    const enum form form = endpoint_form(endpoint);
    const size_t end = *used + 1 + form_bytes[form];
    if (end > limit || end > ROOM || tier >= TIERS)
        return;
    address->candidates[*used] = (unsigned char)(form * TIERS + tier);
    memcpy(&address->candidates[*used + 1], (const char *)endpoint + form_offset(form),
           form_bytes[form]);
    *used = end;
}

int tutti_address_find(const struct tutti_settings *settings, bool optional,
                       struct tutti_address *address)
{
    struct tutti_candidate *found = NULL;
    size_t count = 0;
    const int rc = tutti_interfaces_rank(settings, &found, &count);
    *address = (struct tutti_address){0};
    tutti_machine_key(address->machine);
    for (size_t i = 0, used = 0, limit = 0; i < count; i++) {
        /* Many fast rails must leave room for a slower network that reaches further. */
        if (i == 0 || found[i].tier != found[i - 1].tier)
            limit = used + ROOM * 2 / 3;
        address_pack(address, &used, limit, &found[i].endpoint, found[i].tier);
    }
    free(found);
    return optional && !*settings->socket_ifname ? TUTTI_OK : rc;
}

/* HOST:PORT, or [IPV6]:PORT. Returns the port, or 0. */
static int address_split(const char *text, char host[NI_MAXHOST])
{
    const int bracket = *text == '[';
    const size_t length = bracket ? strcspn(text, "]") + 1 : strcspn(text, ": ");
    if (length == 0 || length >= strlen(text) || text[length] != ':')
        return 0;
    char *end;
    const long port = strtol(text + length + 1, &end, 10);
    snprintf(host, NI_MAXHOST, "%.*s", (int)length - 2 * bracket, text + bracket);
    return !*end && port > 0 && port <= UINT16_MAX ? (int)port : 0;
}

int tutti_address_resolve(const char *text, struct tutti_address *address, bool *exact)
{
    char host[NI_MAXHOST];
    struct addrinfo *list;
    struct in_addr number;
    const int port = address_split(text, host);
    if (!port)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "NCCL_COMM_ID is \"%s\", but must be HOST:PORT",
                          text);
    const int cause =
        getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list);
    if (cause)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "NCCL_COMM_ID is \"%s\", whose host is not found: %s",
                          text, gai_strerror(cause));
    *address = (struct tutti_address){0};
    tutti_address_set_port(address, port);
    size_t used = 0;
    for (const struct addrinfo *entry = list; entry; entry = entry->ai_next) {
        union tutti_endpoint endpoint;
        if (tutti_endpoint_from(entry->ai_addr, &endpoint))
            address_pack(address, &used, ROOM, &endpoint, 1);
    }
    freeaddrinfo(list);
    *exact = *text == '[' || inet_aton(host, &number) || strcmp(host, "localhost") == 0;
    return TUTTI_OK;
}

bool tutti_address_is_named(const struct tutti_address *address)
{
    return sodium_is_zero(address->machine, TUTTI_KEY_BYTES);
}

bool tutti_address_is_here(const struct tutti_address *address)
{
    unsigned char machine[TUTTI_KEY_BYTES];
    tutti_machine_key(machine);
    return memcmp(machine, address->machine, sizeof(machine)) == 0;
}

int tutti_address_port(const struct tutti_address *address)
{
    return address->port[0] << 8 | address->port[1];
}

void tutti_address_set_port(struct tutti_address *address, int port)
{
    address->port[0] = (unsigned char)(port >> 8);
    address->port[1] = (unsigned char)port;
}

/* Reads the candidate at *used, if there is one. */
static bool address_next(const struct tutti_address *address, size_t *used,
                         struct tutti_candidate *candidate)
{
    const unsigned char *packed = &address->candidates[*used];
    const enum form form = *used < ROOM ? *packed / TIERS : FORM_END;
    *used += 1 + form_bytes[form];
    if (form == FORM_END || *used > ROOM)
        return false;
    union tutti_endpoint *endpoint = &candidate->endpoint;
    *candidate = (struct tutti_candidate){.tier = *packed % TIERS};
    endpoint->any.sa_family = form == FORM_IPV4 ? AF_INET : AF_INET6;
    memcpy(&endpoint->v4.sin_port, address->port, sizeof(address->port));
    if (form == FORM_LINK_LOCAL)
        memcpy(&endpoint->v6.sin6_addr, link_local_prefix, sizeof(link_local_prefix));
    memcpy((char *)endpoint + form_offset(form), packed + 1, form_bytes[form]);
    return true;
}

static bool endpoint_is_own(const union tutti_endpoint *endpoint, const struct ifaddrs *own)
{
    const enum form form = endpoint_form(endpoint);
    for (union tutti_endpoint mine; own; own = own->ifa_next) {
        if (tutti_endpoint_from(own->ifa_addr, &mine) && endpoint_form(&mine) == form &&
            memcmp((const char *)&mine + form_offset(form),
                   (const char *)endpoint + form_offset(form), form_bytes[form]) == 0)
            return true;
    }
    return false;
}

/* A link-local address says nothing of its link, so it is a candidate on each of ours. */
static int candidate_spread(struct tutti_candidate candidate, const struct ifaddrs *own,
                            struct tutti_candidate *candidates, int count)
{
    for (union tutti_endpoint mine; own && count < TUTTI_MOST_CANDIDATES; own = own->ifa_next) {
        if (tutti_endpoint_from(own->ifa_addr, &mine) && endpoint_form(&mine) == FORM_LINK_LOCAL) {
            candidate.endpoint.v6.sin6_scope_id = mine.v6.sin6_scope_id;
            candidates[count++] = candidate;
        }
    }
    return count;
}

int tutti_address_unpack(const struct tutti_address *address,
                         struct tutti_candidate candidates[TUTTI_MOST_CANDIDATES])
{
    const bool here = tutti_address_is_here(address);
    struct ifaddrs *own = NULL;
    struct tutti_candidate next;
    int count = 0;
    if (getifaddrs(&own))
        own = NULL;
    for (size_t used = 0; count < TUTTI_MOST_CANDIDATES && address_next(address, &used, &next);) {
        next.shadowed =
            !here && !tutti_address_is_named(address) && endpoint_is_own(&next.endpoint, own);
        if (endpoint_form(&next.endpoint) == FORM_LINK_LOCAL)
            count = candidate_spread(next, own, candidates, count);
        else if (next.tier || here)
            candidates[count++] = next;
    }
    if (own)
        freeifaddrs(own);
    return count;
}

const char *tutti_endpoint_describe(const union tutti_endpoint *endpoint,
                                    char text[TUTTI_ENDPOINT_TEXT])
{
    const int family = endpoint->any.sa_family;
    const size_t offset = form_offset(family == AF_INET ? FORM_IPV4 : FORM_IPV6);
    return inet_ntop(family, (const char *)endpoint + offset, text, TUTTI_ENDPOINT_TEXT);
}

const char *tutti_address_describe(const struct tutti_address *address,
                                   char text[TUTTI_ADDRESS_TEXT])
{
    char one[TUTTI_ENDPOINT_TEXT];
    struct tutti_candidate next;
    int length = snprintf(text, TUTTI_ADDRESS_TEXT, "port %d at", tutti_address_port(address));
    for (size_t used = 0; length < TUTTI_ADDRESS_TEXT && address_next(address, &used, &next);)
        length += snprintf(text + length, (size_t)(TUTTI_ADDRESS_TEXT - length), " %s",
                           tutti_endpoint_describe(&next.endpoint, one));
    return text;
}
