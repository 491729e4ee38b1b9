/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/interface.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/sockios.h>

#include "util/error.h"

/* How likely an address is to lead anywhere, and fast. */
enum grade {
    GRADE_LOOPBACK,
    GRADE_DEVICE,
    GRADE_VIRTUAL,   /* a bridge or a tunnel */
    GRADE_CONTAINER, /* a bridge that serves one machine's guests */
    GRADE_LINK_LOCAL,
};

struct offer {
    union tutti_endpoint endpoint;
    const char *name;
    enum grade grade;
    bool spare; /* its interface has an address before it */
    uint32_t speed;
    size_t order;
};

bool tutti_endpoint_from(const struct sockaddr *address, union tutti_endpoint *endpoint)
{
    if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return false;
    memset(endpoint, 0, sizeof(*endpoint));
    memcpy(endpoint, address,
           address->sa_family == AF_INET ? sizeof(endpoint->v4) : sizeof(endpoint->v6));
    return true;
}

/* The list is [^][=]NAME,...: prefixes, or with = whole names; ^ turns it around. */
static bool name_matches(const char *name, const char *list)
{
    const size_t marks = strspn(list, "^= \t");
    const bool excludes = memchr(list, '^', marks);
    const bool exact = memchr(list, '=', marks);
    for (const char *word = list; *(word += strspn(word, "^=, \t"));) {
        const size_t length = strcspn(word, ", \t");
        if (strncmp(name, word, length) == 0 && !(exact && name[length]))
            return !excludes;
        word += length;
    }
    return excludes;
}

/* IFF_RUNNING follows the carrier by up to a second. */
static bool interface_is_up(const struct ifaddrs *entry)
{
    return (entry->ifa_flags & IFF_UP) && (entry->ifa_flags & (IFF_RUNNING | IFF_LOWER_UP));
}

static bool interface_is_allowed(const struct ifaddrs *entry, const struct tutti_settings *settings)
{
    const long family =
        entry->ifa_addr->sa_family == AF_INET ? TUTTI_FAMILY_IPV4 : TUTTI_FAMILY_IPV6;
    return (!settings->socket_family || settings->socket_family == family) &&
           (!*settings->socket_ifname || name_matches(entry->ifa_name, settings->socket_ifname));
}

/* Unlike sysfs, this answers for the caller's network namespace. */
static bool interface_ask(int fd, const char *name, void *command)
{
    struct ifreq request = {.ifr_data = command};
    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
    return ioctl(fd, SIOCETHTOOL, &request) == 0;
}

static enum grade offer_grade(const struct offer *offer, unsigned flags, int fd)
{
    const union tutti_endpoint *endpoint = &offer->endpoint;
    struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
    const bool v4 = endpoint->any.sa_family == AF_INET;
    const uint32_t number = ntohl(endpoint->v4.sin_addr.s_addr);
    if (v4 ? number >> 24 == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(&endpoint->v6.sin6_addr))
        return GRADE_LOOPBACK;
    if (v4 ? number >> 16 == (169 << 8 | 254) : IN6_IS_ADDR_LINKLOCAL(&endpoint->v6.sin6_addr))
        return GRADE_LINK_LOCAL;
    if (name_matches(offer->name, "docker,virbr,br-,cni,podman,lxcbr,lxdbr,kube-,nodelocaldns"))
        return GRADE_CONTAINER;
    /* A host that routes for itself keeps its public address on lo. */
    if ((flags & (IFF_POINTOPOINT | IFF_LOOPBACK)) ||
        (interface_ask(fd, offer->name, &driver) && strcmp(driver.driver, "bridge") == 0))
        return GRADE_VIRTUAL;
    return GRADE_DEVICE;
}

/* Judges the offer that follows count others. Those of IPv4 come first, and pack smaller. */
static void offer_judge(struct offer *offers, size_t count, unsigned flags, int fd)
{
    struct offer *offer = &offers[count];
    struct ethtool_cmd link = {.cmd = ETHTOOL_GSET};
    offer->order = count;
    offer->grade = offer_grade(offer, flags, fd);
    for (size_t i = 0; i < count; i++)
        offer->spare |= offers[i].grade == offer->grade && strcmp(offers[i].name, offer->name) == 0;
    if (offer->grade != GRADE_DEVICE || !interface_ask(fd, offer->name, &link))
        return;
    /* ethtool_cmd_speed() overflows an int when the speed is unknown. */
    const uint32_t speed = (uint32_t)link.speed_hi << 16 | link.speed;
    if (speed != (uint32_t)SPEED_UNKNOWN)
        offer->speed = speed;
}

/* Lower is better. Each device gets a turn before any gets a second. */
static uint64_t offer_cost(const struct offer *offer)
{
    return (uint64_t)(2 * offer->grade + offer->spare) << 32 | (UINT32_MAX - offer->speed);
}

static int offer_compare(const void *left, const void *right)
{
    const struct offer *a = left;
    const struct offer *b = right;
    if (offer_cost(a) != offer_cost(b))
        return offer_cost(a) < offer_cost(b) ? -1 : 1;
    return a->order < b->order ? -1 : a->order > b->order;
}

static size_t interfaces_offer(const struct ifaddrs *list, const struct tutti_settings *settings,
                               bool needs_carrier, struct offer *offers)
{
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    size_t count = 0;
    for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
        offers[count] = (struct offer){.name = entry->ifa_name};
        if (!tutti_endpoint_from(entry->ifa_addr, &offers[count].endpoint) ||
            !(needs_carrier ? interface_is_up(entry) : entry->ifa_flags & IFF_UP) ||
            !interface_is_allowed(entry, settings))
            continue;
        offer_judge(offers, count, entry->ifa_flags, fd);
        count += !(offers[count].grade == GRADE_LOOPBACK && offers[count].spare);
    }
    if (fd >= 0)
        close(fd);
    qsort(offers, count, sizeof(*offers), offer_compare);
    return count;
}

static int interfaces_fail(const struct ifaddrs *list, const struct tutti_settings *settings)
{
    static const char *const families[] = {"IP", "IPv4 (NCCL_SOCKET_FAMILY)",
                                           "IPv6 (NCCL_SOCKET_FAMILY)"};
    char known[TUTTI_ERROR_TEXT] = "";
    size_t used = 0;
    for (union tutti_endpoint endpoint; list && used < sizeof(known); list = list->ifa_next) {
        char text[TUTTI_ENDPOINT_TEXT];
        if (tutti_endpoint_from(list->ifa_addr, &endpoint))
            used += (size_t)snprintf(known + used, sizeof(known) - used, ", %s %s%s",
                                     list->ifa_name, tutti_endpoint_describe(&endpoint, text),
                                     interface_is_up(list) ? "" : " (down)");
    }
    const char *family = families[settings->socket_family];
    const char *have = used ? known + 2 : "none";
    if (*settings->socket_ifname)
        return tutti_fail(TUTTI_ERR_USAGE,
                          "NCCL_SOCKET_IFNAME is \"%s\", which leaves no interface that is up and "
                          "has an %s address; this host has %s",
                          settings->socket_ifname, family, have);
    return tutti_fail(TUTTI_ERR_SYSTEM,
                      "no interface is up and has an %s address; this host has %s", family, have);
}

int tutti_interfaces_rank(const struct tutti_settings *settings,
                          struct tutti_candidate **candidates, size_t *count)
{
    struct ifaddrs *list;
    if (getifaddrs(&list))
        return tutti_fail_errno("listing the network interfaces");
    size_t most = 1;
    for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
        most++;
    struct offer *offers = calloc(most, sizeof(*offers));
    struct tutti_candidate *ranked = calloc(most, sizeof(*ranked));
    int rc = offers && ranked ? TUTTI_OK : tutti_fail_memory();
    *count = rc ? 0 : interfaces_offer(list, settings, true, offers);
    /* A host whose only cable is out may have it back before a caller gives up. */
    if (!rc && (!*count || offers[*count - 1].grade == GRADE_LOOPBACK))
        *count = interfaces_offer(list, settings, false, offers);
    if (!rc && !*count)
        rc = interfaces_fail(list, settings);
    int tier = 0;
    for (size_t i = 0; i < *count; i++) {
        tier += i ? offer_cost(&offers[i]) != offer_cost(&offers[i - 1])
                  : offers[i].grade != GRADE_LOOPBACK;
        ranked[i] = (struct tutti_candidate){offers[i].endpoint, tier, false};
    }
    free(offers);
    freeifaddrs(list);
    if (rc)
        free(ranked);
    else
        *candidates = ranked;
    return rc;
}
