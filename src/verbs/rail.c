/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens a port, and reads the addresses at which it can be reached. */
#include "config.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "verbs/parts.h"

enum {
    GID_BITS = 128
};

/* An IPv4 address as a GID has it, after a prefix that is all ones in a netmask. */
static bool rail_widen(const struct sockaddr *address, uint8_t fill, uint8_t bytes[16])
{
    if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return false;
    if (address->sa_family == AF_INET6) {
        memcpy(bytes, &((const struct sockaddr_in6 *)address)->sin6_addr, 16);
        return true;
    }
    memset(bytes, fill, 10);
    memset(bytes + 10, 0xff, 2);
    memcpy(bytes + 12, &((const struct sockaddr_in *)address)->sin_addr, 4);
    return true;
}

/* The address of another network namespace has no interface here. */
static uint8_t rail_prefix(const struct ifaddrs *interface, const uint8_t gid[16])
{
    for (uint8_t bytes[16]; interface; interface = interface->ifa_next) {
        if (!rail_widen(interface->ifa_addr, 0, bytes) || memcmp(bytes, gid, 16) != 0 ||
            !rail_widen(interface->ifa_netmask, 0xff, bytes))
            continue;
        int bits = 0;
        for (int i = 0; i < 16; i++)
            bits += __builtin_popcount(bytes[i]);
        return bits;
    }
    return GID_BITS;
}

static enum tutti_gid_kind rail_classify(const struct ibv_gid_entry *entry)
{
    struct in6_addr address;
    memcpy(&address, entry->gid.raw, sizeof(address));
    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
        return entry->gid_type == IBV_GID_TYPE_IB ? TUTTI_GID_INFINIBAND : TUTTI_GID_ROCE_V1;
    if (IN6_IS_ADDR_V4MAPPED(&address))
        return TUTTI_GID_IPV4;
    return IN6_IS_ADDR_LINKLOCAL(&address) ? TUTTI_GID_LINK_LOCAL : TUTTI_GID_IPV6;
}

static int rail_compare(const void *first, const void *second)
{
    const struct tutti_gid *a = first;
    const struct tutti_gid *b = second;
    if (a->kind != b->kind)
        return a->kind - b->kind;
    return a->prefix != b->prefix ? a->prefix - b->prefix : a->index - b->index;
}

/* Tables have gaps, in containers above all. A queue pair can name only the first 256 slots. */
static size_t rail_read_gids(const struct verbs_rail *rail, const struct ibv_port_attr *port,
                             struct tutti_gid gids[UINT8_MAX + 1])
{
    const bool is_roce = port->link_layer == IBV_LINK_LAYER_ETHERNET;
    /* Scripts set NCCL_IB_GID_INDEX on InfiniBand too, where only the first GID is of use. */
    const long chosen = is_roce ? rail->link->settings->ib_gid_index : 0;
    const long last = chosen >= 0 ? chosen : UINT8_MAX;
    struct ifaddrs *interfaces = NULL;
    size_t count = 0;
    if (is_roce && getifaddrs(&interfaces) != 0)
        interfaces = NULL;
    for (long index = chosen >= 0 ? chosen : 0; index <= last && index < port->gid_tbl_len;
         index++) {
        struct ibv_gid_entry entry;
        if (ibv.query_gid(rail->device->context, rail->port.number, index, &entry, 0,
                          sizeof(entry)) != 0)
            continue;
        gids[count] = (struct tutti_gid){
            .lid = port->lid,
            .ordinal = rail->port.ordinal,
            .index = index,
            .rail = rail - rail->link->rails,
            .kind = rail_classify(&entry),
            .prefix = is_roce ? rail_prefix(interfaces, entry.gid.raw) : GID_BITS / 2,
            .mtu = port->active_mtu,
            .global = is_roce || port->flags & IBV_QPF_GRH_REQUIRED,
        };
        memcpy(gids[count++].bytes, entry.gid.raw, sizeof(entry.gid.raw));
    }
    if (interfaces)
        freeifaddrs(interfaces);
    qsort(gids, count, sizeof(*gids), rail_compare);
    return tutti_min(count, VERBS_RAIL_GIDS);
}

static int rail_query(const struct verbs_rail *rail, struct ibv_port_attr *port)
{
    *port = (struct ibv_port_attr){0};
    if ((errno = ibv.query_port(rail->device->context, rail->port.number, (void *)port)))
        return tutti_fail_errno("ibv_query_port");
    return port->state == IBV_PORT_ACTIVE ? TUTTI_OK
                                          : tutti_fail(TUTTI_ERR_SYSTEM, "the port is down");
}

int tutti_ib_rail_check(const struct verbs_rail *rail)
{
    struct ibv_port_attr port;
    return rail_query(rail, &port);
}

static bool rail_still_has(const struct verbs_rail *rail, const struct ibv_port_attr *port,
                           const struct tutti_gid *gid)
{
    struct ibv_gid_entry entry;
    return gid->lid == port->lid && gid->mtu == port->active_mtu &&
           ibv.query_gid(rail->device->context, rail->port.number, gid->index, &entry, 0,
                         sizeof(entry)) == 0 &&
           rail_classify(&entry) == gid->kind &&
           memcmp(entry.gid.raw, gid->bytes, sizeof(gid->bytes)) == 0;
}

/* An address that comes back after its link often gets another slot. */
int tutti_ib_rail_refresh(const struct verbs_rail *rail, struct tutti_gid *gid)
{
    struct ibv_port_attr port;
    struct tutti_gid gids[UINT8_MAX + 1];
    const int rc = rail_query(rail, &port);
    if (rc || rail_still_has(rail, &port, gid))
        return rc;
    const size_t count = rail_read_gids(rail, &port, gids);
    const struct tutti_gid *best = NULL;
    int best_merit = 0;
    for (const struct tutti_gid *other = gids; other < gids + count; other++) {
        const int merit = 1 + tutti_gids_share_subnet(other, gid) +
                          (memcmp(other->bytes, gid->bytes, sizeof(gid->bytes)) == 0);
        if (other->kind == gid->kind && merit > best_merit) {
            best = other;
            best_merit = merit;
        }
    }
    if (!best)
        return tutti_fail(TUTTI_ERR_SYSTEM, "the port has lost its address");
    *gid = *best;
    return TUTTI_OK;
}

static int rail_inspect(struct verbs_rail *rail)
{
    struct verbs_link *link = rail->link;
    struct ibv_port_attr port;
    struct tutti_gid gids[UINT8_MAX + 1];
    const int rc = rail_query(rail, &port);
    if (rc)
        return rc;
    if (link->settings->ib_pkey_index >= (long)tutti_max(port.pkey_tbl_len, 1))
        return tutti_fail(TUTTI_ERR_USAGE, "NCCL_IB_PKEY is %ld, but its table has %d entries",
                          link->settings->ib_pkey_index, port.pkey_tbl_len);
    const size_t count = rail_read_gids(rail, &port, gids);
    if (!count && link->settings->ib_gid_index >= 0)
        return tutti_fail(TUTTI_ERR_USAGE,
                          "it has no GID at NCCL_IB_GID_INDEX (%ld); unset that to have one chosen",
                          link->settings->ib_gid_index);
    if (!count)
        return tutti_fail(TUTTI_ERR_SYSTEM, "it has no GID");
    rail->best = memcpy(link->gids + link->gid_count, gids, count * sizeof(*gids));
    link->gid_count += count;
    rail->largest = port.max_msg_sz;
    return TUTTI_OK;
}

int tutti_ib_rail_open(struct verbs_link *link, const struct tutti_ib_port *port)
{
    struct verbs_rail *rail = &link->rails[link->rail_count];
    *rail = (struct verbs_rail){.link = link, .port = *port, .inlined = 220};
    int rc = tutti_ib_device_open(port->device, &rail->device);
    if (!rc)
        rc = rail_inspect(rail);
    if (rc) {
        tutti_ib_device_close(rail->device);
        return tutti_fail(rc, "%s:%d cannot be used: %s", port->device, port->number,
                          tutti_error_text());
    }
    link->rail_count++;
    return TUTTI_OK;
}

int tutti_ib_rail_forgo(const struct verbs_link *link, int status)
{
    static atomic_bool warned;
    if (link->settings->strict)
        return tutti_fail(status, "a rail is lost: %s", tutti_error_text());
    if (!atomic_exchange(&warned, true))
        tutti_warn(TUTTI_MESSAGE_FEWER_RAILS, "%s; going on with fewer rails", tutti_error_text());
    return TUTTI_OK;
}
