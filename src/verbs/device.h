/* SPDX-License-Identifier: BSD-3-Clause */
/* libibverbs, loaded at run time, and the devices that this process has open. */
#ifndef TUTTI_VERBS_DEVICE_H
#define TUTTI_VERBS_DEVICE_H

#include <infiniband/verbs.h>
#include <sys/queue.h>

/* The calls of the data path are not here: the header makes them through the device's context. */
/* clang-format off */
#define TUTTI_VERBS_CALLS(X) \
    X(get_device_list, ibv_get_device_list) X(free_device_list, ibv_free_device_list) \
    X(open_device, ibv_open_device) X(close_device, ibv_close_device) \
    X(query_device, ibv_query_device) X(query_port, ibv_query_port) \
    X(query_gid, _ibv_query_gid_ex) X(alloc_pd, ibv_alloc_pd) X(dealloc_pd, ibv_dealloc_pd) \
    X(reg_mr, ibv_reg_mr_iova2) X(reg_dmabuf_mr, ibv_reg_dmabuf_mr) X(dereg_mr, ibv_dereg_mr) \
    X(create_cq, ibv_create_cq) X(destroy_cq, ibv_destroy_cq) X(create_qp, ibv_create_qp) \
    X(modify_qp, ibv_modify_qp) X(destroy_qp, ibv_destroy_qp) X(wc_status_str, ibv_wc_status_str)
/* clang-format on */

#define TUTTI_VERBS_MEMBER(member, symbol) typeof(symbol) *(member);

struct tutti_verbs_calls {
    TUTTI_VERBS_CALLS(TUTTI_VERBS_MEMBER)
};

/* Valid once tutti_verbs_sift() has succeeded. */
extern struct tutti_verbs_calls ibv;

/* Shared by all ranks of the process. */
struct verbs_device {
    struct ibv_context *context;
    struct ibv_pd *domain;
    uint8_t reads; /* that a queue pair may have in flight */
    pid_t process; /* a forked child opens its own */
    int users;
    LIST_ENTRY(verbs_device) link;
};

int tutti_ib_device_open(const char *name, struct verbs_device **devicep);
void tutti_ib_device_close(struct verbs_device *device);

#endif
