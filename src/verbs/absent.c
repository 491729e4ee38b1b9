/* SPDX-License-Identifier: BSD-3-Clause */
/* The RDMA link of a build without verbs. No port passes the sieve, so the rest is not reached. */
#include "config.h"

#include "verbs/verbs.h"

int tutti_verbs_sift(struct tutti_survey *)
{
    return tutti_fail(TUTTI_ERR_SYSTEM, "this Tutti was built without verbs; install rdma-core's "
                                        "headers, and build it with --with-verbs");
}

int tutti_verbs_create(const struct tutti_verbs_setup *, const struct tutti_survey *, size_t,
                       struct tutti_link **)
{
    return tutti_verbs_sift(NULL);
}

int tutti_verbs_prove(struct tutti_link *, int)
{
    return tutti_verbs_sift(NULL);
}

const struct tutti_ib_port *tutti_verbs_farthest(struct tutti_link *)
{
    return NULL;
}

int tutti_verbs_reach_gpu(struct tutti_link *, const struct tutti_region *, void **)
{
    return tutti_verbs_sift(NULL);
}
