/* SPDX-License-Identifier: BSD-3-Clause */
/* The choices that need no device: which routes to try, and which rank gets which ports. */
#include "config.h"

#include <arpa/inet.h>
#include <string.h>

#include "../tap.h"
#include "verbs/route.h"
#include "verbs/survey.h"

enum {
    MOST = 16
};

/* Each word is RAIL=ADDRESS/PREFIX. */
static size_t gids_parse(const char *list, struct tutti_gid gids[MOST])
{
    char copy[512];
    size_t count = 0;
    snprintf(copy, sizeof(copy), "%s", list);
    for (char *rest = copy, *word; (word = strsep(&rest, " "));) {
        struct tutti_gid *gid = &gids[count];
        const uint8_t rail = (uint8_t)strtol(strsep(&word, "="), NULL, 10);
        const char *address = strsep(&word, "/");
        *gid = (struct tutti_gid){
            .bytes = {[10] = 0xff, 0xff}, .ordinal = rail, .index = count++, .rail = rail};
        gid->prefix = (uint8_t)strtol(word, NULL, 10);
        gid->kind = address[1] == 'e' ? TUTTI_GID_LINK_LOCAL : TUTTI_GID_IPV6;
        if (inet_pton(AF_INET6, address, gid->bytes) != 1) {
            inet_pton(AF_INET, address, gid->bytes + 12);
            gid->kind = TUTTI_GID_IPV4;
            gid->prefix += 96;
        }
    }
    return count;
}

/* A route is the places of its ends in the two lists, and a round ends with a semicolon. */
static void test_routes(const char *name, const char *low, const char *high, const char *expected)
{
    struct tutti_gid gids[2][MOST];
    const size_t counts[] = {gids_parse(low, gids[0]), gids_parse(high, gids[1])};
    struct tutti_ib_routes routes;
    char got[256] = "";
    if (tutti_ib_routes_list((const struct tutti_gid *[]){gids[0], gids[1]}, counts, &routes))
        abort();
    for (size_t at = 0; tutti_ib_routes_next(&routes);) {
        for (; at < routes.tried; at++)
            sprintf(strchr(got, '\0'), "%d%d%c", routes.all[at].ends[0]->index,
                    routes.all[at].ends[1]->index, at + 1 < routes.tried ? ' ' : ';');
    }
    if (!tap_ok(strcmp(got, expected) == 0, "%s", name))
        tap_diag("got %s", got);
    free(routes.all);
}

/* A letter is a port: n is near, f is far and s is near but slow. Each share ends with a semicolon.
 */
static void test_shares(const char *name, const char *kinds, size_t sharers, const char *expected)
{
    char got[256] = "";
    for (size_t index = 0; index < sharers; index++) {
        struct tutti_ib_port ports[MOST];
        struct tutti_survey survey = {.ports = ports, .count = strlen(kinds)};
        for (size_t i = 0; i < survey.count; i++)
            ports[i] = (struct tutti_ib_port){.ordinal = (int)i,
                                              .rate = kinds[i] == 's' ? 25 : 400,
                                              .distance = kinds[i] == 'f' ? TUTTI_DISTANCE_SOCKET
                                                                          : TUTTI_DISTANCE_SWITCH};
        tutti_survey_sort(&survey);
        const size_t share = tutti_survey_share(&survey, index, sharers);
        for (size_t i = 0; i < share; i++)
            sprintf(strchr(got, '\0'), "%d%c", ports[i].ordinal, i + 1 < share ? ' ' : ';');
    }
    if (TUTTI_MAX_IB_DEVS < strlen(kinds))
        tap_skip("%s: this build uses too few ports", name);
    else if (!tap_ok(strcmp(got, expected) == 0, "%s", name))
        tap_diag("got %s", got);
}

int main(void)
{
    test_routes("on one subnet, like ports come first, and then the crosswise ones",
                "0=10.0.0.1/24 1=10.0.0.2/24", "0=10.0.0.3/24 1=10.0.0.4/24", "00 11;01 10;");
    test_routes("subnets show crosswise cables", "0=10.0.1.1/30 1=10.0.1.5/30",
                "0=10.0.1.6/30 1=10.0.1.2/30", "01 10;00 11;");
    test_routes("unequal numbers of rails are all used", "0=10.0.0.1/8",
                "0=10.0.0.2/8 1=10.0.0.3/8 2=10.0.0.4/8", "00 01 02;");
    test_routes("a shared subnet beats a router, which beats a link-local address",
                "0=fe80::1/64 0=10.0.1.1/24 0=fd00::1/64",
                "0=fe80::2/64 0=fd00::2/64 0=10.0.2.1/24", "21;12;00;");
    test_routes("the VLAN that both are on is found", "0=10.1.0.1/16 0=10.2.0.1/16",
                "0=10.3.0.2/16 0=10.2.0.2/16", "11;01;10;00;");
    test_routes("families do not mix", "0=10.0.0.1/8", "0=fd00::2/64", "");

    test_shares("a lone rank takes the nearest and fastest", "fnsnf", 1, "1 3;");
    test_shares("ranks divide the ports", "nnnnn", 2, "0 2 4;1 3;");
    test_shares("more ranks than ports take turns", "nfn", 3, "0;2;0;");
    test_shares("a rank has at most 8 rails", "nnnnnnnnnnnn", 1, "0 1 2 3 4 5 6 7;");
    return tap_done();
}
