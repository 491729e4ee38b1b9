/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "verbs/survey.h"

#include <glob.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/error.h"
#include "util/number.h"

#define SURVEY_FOLDER "/sys/class/infiniband/"

/* The start of one of a port's files, or nothing. */
static const char *survey_read(const char *folder, const char *file, char text[32])
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", folder, file);
    FILE *stream = fopen(path, "re");
    if (!stream || !fgets(text, 32, stream))
        text[0] = '\0';
    if (stream)
        fclose(stream);
    return text;
}

static bool survey_describe(const char *folder, struct tutti_ib_port *port)
{
    char text[32];
    const char *device = folder + strlen(SURVEY_FOLDER);
    if (!strstr(survey_read(folder, "state", text), ": ACTIVE"))
        return false;
    *port = (struct tutti_ib_port){.distance = TUTTI_DISTANCE_ANY};
    snprintf(port->device, sizeof(port->device), "%.*s", (int)strcspn(device, "/"), device);
    port->number = (int)strtol(strrchr(folder, '/') + 1, NULL, 10);
    port->rate = (int)strtol(survey_read(folder, "rate", text), NULL, 10);
    port->is_infiniband = strstr(survey_read(folder, "link_layer", text), "InfiniBand") != NULL;
    return true;
}

/* The list is [^][=]DEVICE[:PORT[:...]],... and its names are prefixes unless it has the =. */
static bool survey_allows(const char *list, const struct tutti_ib_port *port)
{
    const bool excludes = *list == '^';
    const bool exact = list[excludes] == '=';
    if (!*list)
        return true;
    for (const char *entry = list + excludes + exact; *entry; entry += strspn(entry, ", ")) {
        const size_t length = strcspn(entry, ":, ");
        const long number = entry[length] == ':' ? strtol(entry + length + 1, NULL, 10) : 0;
        if (length && strncmp(entry, port->device, length) == 0 &&
            !(exact && port->device[length]) && (number <= 0 || number == port->number))
            return !excludes;
        entry += strcspn(entry, ", ");
    }
    return excludes;
}

static int survey_compare_names(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

int tutti_survey_take(const struct tutti_settings *settings, struct tutti_survey *survey)
{
    glob_t found = {0};
    *survey = (struct tutti_survey){0};
    if (glob(SURVEY_FOLDER "*/ports/*", GLOB_NOSORT, NULL, &found) == 0) {
        qsort(found.gl_pathv, found.gl_pathc, sizeof(char *), survey_compare_names);
        survey->ports = calloc(found.gl_pathc, sizeof(*survey->ports));
    }
    const bool starved = found.gl_pathc && !survey->ports;
    for (size_t i = 0; survey->ports && i < found.gl_pathc; i++) {
        struct tutti_ib_port *port = &survey->ports[survey->count];
        if (!survey_describe(found.gl_pathv[i], port))
            continue;
        port->ordinal = (int)i;
        survey->present = true;
        survey->count += survey_allows(settings->ib_hca, port);
    }
    globfree(&found);
    if (starved)
        return tutti_fail_memory();
    if (!survey->present)
        return tutti_fail(TUTTI_ERR_SYSTEM, "this host has no active RDMA port");
    if (!survey->count)
        return tutti_fail(TUTTI_ERR_USAGE, "NCCL_IB_HCA (\"%.200s\") leaves no active RDMA port",
                          settings->ib_hca);
    return TUTTI_OK;
}

static int survey_compare_merits(const struct tutti_ib_port *a, const struct tutti_ib_port *b)
{
    if (a->distance != b->distance)
        return (int)a->distance - (int)b->distance;
    return a->rate != b->rate ? b->rate - a->rate : b->is_infiniband - a->is_infiniband;
}

static int survey_compare(const void *first, const void *second)
{
    const struct tutti_ib_port *a = first;
    const struct tutti_ib_port *b = second;
    const int order = survey_compare_merits(a, b);
    return order ? order : a->ordinal - b->ordinal;
}

void tutti_survey_sort(struct tutti_survey *survey)
{
    static atomic_bool warned;
    qsort(survey->ports, survey->count, sizeof(*survey->ports), survey_compare);
    if (survey->count > TUTTI_MAX_IB_DEVS && !atomic_exchange(&warned, true))
        tutti_warn(TUTTI_MESSAGE_FEWER_RAILS,
                   "this host has %zu usable RDMA ports, of which Tutti uses the best %d; build it "
                   "with a higher --with-max-ib-devs, or choose with NCCL_IB_HCA",
                   survey->count, TUTTI_MAX_IB_DEVS);
    survey->count = tutti_min(survey->count, TUTTI_MAX_IB_DEVS);
    survey->best = 0;
    while (survey->best < survey->count &&
           survey_compare_merits(survey->ports, &survey->ports[survey->best]) == 0)
        survey->best++;
}

uint64_t tutti_survey_mark(const struct tutti_survey *survey)
{
    uint64_t mark = survey->best;
    for (size_t i = 0; i < survey->best; i++)
        mark = mark * 1000003 + (uint64_t)survey->ports[i].ordinal;
    return mark;
}

size_t tutti_survey_share(struct tutti_survey *survey, size_t index, size_t sharers)
{
    size_t taken = 0;
    for (size_t i = index % survey->best; i < survey->best && taken < TUTTI_RAILS; i += sharers) {
        const struct tutti_ib_port port = survey->ports[i];
        memmove(survey->ports + taken + 1, survey->ports + taken, (i - taken) * sizeof(port));
        survey->ports[taken++] = port;
    }
    return taken;
}
