/* SPDX-License-Identifier: BSD-3-Clause */
/* Each RDMA port: its state, its GIDs, and whether data passes through it. */
#include "config.h"

#include <arpa/inet.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/doctor/doctor.h"

#define FOLDER "/sys/class/infiniband/"

static const char remedy[] = "Install rdma-core with the NIC's provider, give the container "
                             "/dev/infiniband, and raise ulimit -l.";

static int rdma_compare(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static void rdma_list(const char *pattern, glob_t *found)
{
    *found = (glob_t){0};
    if (glob(pattern, GLOB_NOSORT, NULL, found) == 0)
        qsort((void *)found->gl_pathv, found->gl_pathc, sizeof(char *), rdma_compare);
}

static bool port_is_active(const char *folder)
{
    char line[DOCTOR_LINE];
    return strstr(doctor_read(line, "%s/state", folder), ": ACTIVE") != NULL;
}

/* As NCCL_IB_HCA has it. The caller frees it. */
static char *port_name(const char *folder)
{
    const char *device = folder + strlen(FOLDER);
    return command_format("%.*s:%s", (int)strcspn(device, "/"), device, strrchr(folder, '/') + 1);
}

bool doctor_has_rdma(void)
{
    glob_t ports;
    bool active = false;
    rdma_list(FOLDER "*/ports/*", &ports);
    for (size_t i = 0; i < ports.gl_pathc; i++)
        active |= port_is_active(ports.gl_pathv[i]);
    globfree(&ports);
    return active;
}

/* Adds a GID to a list unless its slot is empty, and says whether it leads beyond the link. */
static bool gid_describe(const char *folder, const char *index, FILE *list)
{
    char line[DOCTOR_LINE];
    char type[DOCTOR_LINE];
    char address[INET6_ADDRSTRLEN];
    struct in6_addr gid;
    if (inet_pton(AF_INET6, doctor_read(line, "%s/gids/%s", folder, index), &gid) != 1 ||
        IN6_IS_ADDR_UNSPECIFIED(&gid) ||
        !*doctor_read(type, "%s/gid_attrs/types/%s", folder, index))
        return false;
    const bool v4 = IN6_IS_ADDR_V4MAPPED(&gid);
    inet_ntop(v4 ? AF_INET : AF_INET6, gid.s6_addr + (v4 ? 12 : 0), address, sizeof(address));
    fprintf(list, ", %s is %s (%s on %s)", index, address, type,
            doctor_read(line, "%s/gid_attrs/ndevs/%s", folder, index));
    return strstr(type, "v2") && !IN6_IS_ADDR_LINKLOCAL(&gid);
}

static void port_check_gids(const char *folder, const char *name)
{
    char *pattern = command_format("%s/gids/*", folder);
    char *text = NULL;
    size_t length = 0;
    bool routable = false;
    glob_t gids;
    FILE *list = open_memstream(&text, &length);
    if (!list)
        command_die("out of memory");
    rdma_list(pattern, &gids);
    for (size_t i = 0; i < gids.gl_pathc; i++)
        routable |= gid_describe(folder, strrchr(gids.gl_pathv[i], '/') + 1, list);
    fclose(list);
    if (routable)
        doctor_ok("the GIDs of %s: %s", name, text + 2);
    else
        doctor_say(DOCTOR_WARNING, "Give the port's network interface an IP address.",
                   "%s has no RoCE v2 GID that can be routed; its GIDs: %s", name,
                   length ? text + 2 : "none");
    globfree(&gids);
    free(text);
    free(pattern);
}

static void port_describe(const char *folder)
{
    char state[DOCTOR_LINE];
    char detail[DOCTOR_LINE];
    char layer[DOCTOR_LINE];
    char *name = port_name(folder);
    doctor_read(state, "%s/state", folder);
    doctor_read(layer, "%s/link_layer", folder);
    if (port_is_active(folder)) {
        doctor_ok("%s is active: %s, %s", name, layer, doctor_read(detail, "%s/rate", folder));
        if (strcmp(layer, "InfiniBand") != 0)
            port_check_gids(folder, name);
    } else if (strstr(state, "INIT")) {
        doctor_say(DOCTOR_WARNING, "Run a subnet manager, such as opensm, on the fabric.",
                   "%s has a link, but no subnet manager has set it up", name);
    } else if (strstr(doctor_read(detail, "%s/phys_state", folder), "Disabled")) {
        doctor_note("%s is disabled, or has no cable", name);
    } else {
        doctor_say(DOCTOR_WARNING, "Check its cable and the switch's port.",
                   "%s is not active (state %s; physical state %s)", name, state, detail);
    }
    free(name);
}

/* The settings may rightly keep jobs from a port, so this is no more than a warning. */
static void port_try(const char *folder)
{
    struct doctor_trial trial = {.apart = true};
    char *name = port_name(folder);
    char *only = command_format("=%s", name);
    doctor_step("an all-reduce through %s", name);
    command_set_variable("NCCL_IB_HCA", only);
    command_set_variable("NCCL_IB_DISABLE", "0");
    command_set_variable("NCCL_NET", "IB");
    if (doctor_try(&trial))
        doctor_ok("%s carries an all-reduce to itself", name);
    else
        doctor_say(DOCTOR_WARNING, "Mend the port, or keep jobs from it with NCCL_IB_HCA.",
                   "%s does not work: %s", name, trial.error);
    free(only);
    free(name);
}

/* Says whether RDMA carries it. */
static bool rdma_try(void)
{
    struct doctor_trial trial = {.apart = true};
    doctor_step("an all-reduce over RDMA");
    if (!doctor_try(&trial))
        doctor_say(DOCTOR_PROBLEM, remedy, "ranks on two hosts would fail: %s", trial.error);
    else if (strstr(trial.path, "verbs"))
        return true;
    else if (*trial.warning)
        doctor_say(DOCTOR_PROBLEM, remedy, "%s", trial.warning);
    else
        doctor_note("hosts talk over %s, as the settings ask", trial.path);
    return false;
}

void doctor_check_rdma(const struct doctor_options *)
{
    glob_t ports;
    doctor_step("reading the RDMA ports");
    rdma_list(FOLDER "*/ports/*", &ports);
    for (size_t i = 0; i < ports.gl_pathc; i++)
        port_describe(ports.gl_pathv[i]);
    if (!doctor_has_rdma()) {
        doctor_note("there is no active RDMA port, so hosts talk over TCP");
    } else if (rdma_try()) {
        for (size_t i = 0; i < ports.gl_pathc; i++) {
            if (port_is_active(ports.gl_pathv[i]))
                port_try(ports.gl_pathv[i]);
        }
    }
    globfree(&ports);
}
