/* SPDX-License-Identifier: BSD-3-Clause */
/* The network interfaces, and the limits that a job would inherit from here. */
#include "config.h"

#include <errno.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "cmd/doctor/doctor.h"
#include "util/number.h"

/* Says whether it is an address by which another machine might reach this one. */
static bool interface_describe(const struct ifaddrs *entry)
{
    char address[NI_MAXHOST];
    if (!entry->ifa_addr || !(entry->ifa_flags & IFF_UP) || entry->ifa_flags & IFF_LOOPBACK ||
        (entry->ifa_addr->sa_family != AF_INET && entry->ifa_addr->sa_family != AF_INET6) ||
        getnameinfo(entry->ifa_addr, sizeof(struct sockaddr_in6), address, sizeof(address), NULL, 0,
                    NI_NUMERICHOST))
        return false;
    const bool runs = entry->ifa_flags & IFF_RUNNING;
    doctor_say(runs ? DOCTOR_OK : DOCTOR_NOTE, "", "%s has %s%s", entry->ifa_name, address,
               runs ? "" : ", but no carrier");
    return runs;
}

void doctor_check_network(const struct doctor_options *)
{
    struct doctor_trial trial = {.apart = true};
    struct ifaddrs *list;
    bool reachable = false;
    if (getifaddrs(&list))
        command_die("cannot list the network interfaces: %s", strerror(errno));
    for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
        reachable |= interface_describe(entry);
    freeifaddrs(list);
    if (!reachable)
        doctor_say(DOCTOR_WARNING, "For jobs on several machines, bring an interface up.",
                   "no interface but the loopback has an address and a carrier");
    doctor_step("an all-reduce over TCP");
    command_set_variable("NCCL_NET", "Socket");
    if (doctor_try(&trial))
        doctor_ok("two ranks all-reduce over TCP, and would offer other hosts %s", trial.addresses);
    else
        doctor_say(
            DOCTOR_PROBLEM,
            "Check NCCL_SOCKET_IFNAME, NCCL_SOCKET_FAMILY, TUTTI_PORT_RANGE and the firewall.",
            "two ranks cannot talk over TCP: %s", trial.error);
}

struct limit {
    int resource;
    bool hard; /* the library raises the soft limit by itself */
    const char *name;
    rlim_t wanted;
    rlim_t unit;
    const char *remedy;
};

static void limit_check(const struct limit *limit)
{
    struct rlimit both;
    if (getrlimit(limit->resource, &both))
        command_die("getrlimit: %s", strerror(errno));
    const rlim_t value = limit->hard ? both.rlim_max : both.rlim_cur;
    const bool low = value < limit->wanted;
    if (value == RLIM_INFINITY)
        doctor_ok("%s: no limit", limit->name);
    else
        doctor_say(low ? DOCTOR_WARNING : DOCTOR_OK, low ? limit->remedy : "", "%s: %" PRIu64 "%s",
                   limit->name, (uint64_t)(value / limit->unit), limit->unit > 1 ? " KiB" : "");
}

void doctor_check_limits(const struct doctor_options *)
{
    const struct limit limits[] = {
        {RLIMIT_MEMLOCK, false, "locked memory (ulimit -l)",
         doctor_has_rdma() ? 1024 * TUTTI_MIB : 0, TUTTI_KIB,
         "RDMA pins tens of MiB for each communicator, and all registered buffers. Set memlock in "
         "limits.conf, LimitMEMLOCK=infinity in the launcher's unit, or --ulimit memlock=-1 in "
         "Docker."},
        {RLIMIT_NOFILE, true, "open files (ulimit -Hn)", 4096, 1,
         "An all-to-all over TCP needs sockets to every rank. Set nofile in limits.conf, or "
         "LimitNOFILE= in the launcher's unit."},
        {RLIMIT_AS, false, "address space (ulimit -v)", RLIM_INFINITY, TUTTI_KIB,
         "CUDA reserves far more addresses than it uses memory. Remove the limit, and bound memory "
         "with a cgroup."},
    };
    for (size_t i = 0; i < COMMAND_LENGTH(limits); i++)
        limit_check(&limits[i]);
}
