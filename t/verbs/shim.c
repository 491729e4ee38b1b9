/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Adds to real Soft-RoCE what it lacks, under LD_PRELOAD. See README.md.
 *
 * GPU memory is registered as a shadow in host memory, with a marked key. A write to such a key
 * gets a marked immediate, from which the receiving shim learns what has landed in the shadow. That
 * reaches the GPU only once its first byte has been read, or its queue pair is destroyed.
 */
#include "config.h"

#include <dlfcn.h>
#include <endian.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "../cuda/rdma.h"

#undef ibv_query_port
#define REAL(name) ((typeof(name) *)dlsym(RTLD_NEXT, #name))
#define MARK 0x80000000U

/* A shadow has mr and bytes, a queue pair qp, and a write that has landed qp and size. */
struct item {
    struct ibv_mr *mr;
    char *bytes;
    struct ibv_qp *qp;
    uintptr_t start;
    size_t size;
    LIST_ENTRY(item) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(items, item) shadows, pairs, landed;
static struct ibv_context_ops provider;

#define FIND(list, condition)               \
    ({                                      \
        struct item *it = LIST_FIRST(list); \
        while (it && !(condition))          \
            it = LIST_NEXT(it, link);       \
        it;                                 \
    })

static void item_add(struct items *list, struct item model)
{
    struct item *item = malloc(sizeof(*item));
    if (!item)
        abort();
    *item = model;
    LIST_INSERT_HEAD(list, item, link);
}

static void item_drop(struct item *item)
{
    LIST_REMOVE(item, link);
    free(item->bytes);
    free(item);
}

static bool gpu_mode_is(const char *mode)
{
    const char *chosen = getenv("FAKE_VERBS_GPU");
    return strcmp(chosen ? chosen : "dmabuf", mode) == 0;
}

static bool gpu_move(enum fake_dma action, uintptr_t address, size_t size, char *host)
{
    static _Atomic(typeof(fakeCudaDma) *) dma;
    void *driver = dma ? NULL : dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (driver)
        dma = (typeof(fakeCudaDma) *)dlsym(driver, "fakeCudaDma");
    return dma && dma(action, address, size, host);
}

/* The library looks its calls up in the handle, where a preloaded definition does not count. */
void *dlopen(const char *file, int mode)
{
    Dl_info self;
    if (file && strcmp(file, "libibverbs.so.1") == 0 && dladdr(&provider, &self))
        file = self.dli_fname;
    return REAL(dlopen)(file, mode);
}

static struct ibv_mr *shadow_create(struct ibv_pd *pd, uintptr_t start, size_t size,
                                    unsigned access, bool offered)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *bytes = NULL;
    if (!offered || posix_memalign((void **)&bytes, page, size + page)) {
        errno = EOPNOTSUPP;
        return NULL;
    }
    struct ibv_mr *mr = REAL(ibv_reg_mr_iova2)(pd, bytes + start % page, size, start, access);
    if (!mr) {
        free(bytes);
        return NULL;
    }
    mr->rkey |= MARK;
    pthread_mutex_lock(&lock);
    item_add(&shadows, (struct item){.mr = mr,
                                     .bytes = bytes,
                                     .start = start - start % page,
                                     .size = size + start % page});
    pthread_mutex_unlock(&lock);
    return mr;
}

static void shadow_move(const struct item *shadow, enum fake_dma action, uintptr_t address,
                        size_t size)
{
    gpu_move(action, address, size, shadow->bytes + (address - shadow->start));
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access)
{
    if (gpu_move(FAKE_DMA_CHECK, (uintptr_t)addr, length, NULL))
        return shadow_create(pd, iova, length, access, gpu_mode_is("plain"));
    return REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int fd, int access)
{
    struct fake_dmabuf range;
    const bool fits = pread(fd, &range, sizeof(range), 0) == sizeof(range) &&
                      range.start + offset == iova && offset + length <= range.size;
    return shadow_create(pd, iova, length, (unsigned)access,
                         fits && (gpu_mode_is("dmabuf") || gpu_mode_is("lossy")));
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    pthread_mutex_lock(&lock);
    struct item *shadow = FIND(&shadows, it->mr == mr);
    const int result = REAL(ibv_dereg_mr)(mr);
    if (shadow)
        item_drop(shadow);
    pthread_mutex_unlock(&lock);
    return result;
}

static void shim_flush(const struct ibv_qp *qp, const struct ibv_send_wr *read)
{
    const uintptr_t address = read->wr.rdma.remote_addr;
    const struct item *shadow =
        FIND(&shadows, it->mr->pd == qp->pd && it->mr->rkey == read->wr.rdma.rkey);
    struct item *write = FIND(&landed, it->qp->pd == qp->pd && it->start == address % MARK);
    if (shadow && write && !gpu_mode_is("lossy"))
        shadow_move(shadow, FAKE_DMA_WRITE, address, write->size);
    if (write)
        item_drop(write);
    if (shadow)
        shadow_move(shadow, FAKE_DMA_READ, address, read->sg_list->length);
}

/* It changes the caller's requests, which the library does not use again. */
static int shim_post_send(struct ibv_qp *qp, struct ibv_send_wr *requests,
                          struct ibv_send_wr **refused)
{
    pthread_mutex_lock(&lock);
    for (struct ibv_send_wr *request = requests; request; request = request->next) {
        const struct ibv_sge *piece = request->num_sge ? request->sg_list : NULL;
        const struct item *source =
            FIND(&shadows, piece && it->mr->pd == qp->pd && it->mr->lkey == piece->lkey);
        if (source && piece)
            shadow_move(source, FAKE_DMA_READ, piece->addr, piece->length);
        if (request->wr.rdma.rkey & MARK && request->opcode == IBV_WR_RDMA_READ) {
            shim_flush(qp, request);
        } else if (request->wr.rdma.rkey & MARK) {
            request->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
            request->imm_data = htobe32(request->wr.rdma.remote_addr | MARK);
        }
        request->wr.rdma.rkey &= ~MARK;
    }
    pthread_mutex_unlock(&lock);
    return provider.post_send(qp, requests, refused);
}

static bool shim_swallow(const struct ibv_cq *cq, const struct ibv_wc *completion)
{
    if (completion->status != IBV_WC_SUCCESS || completion->opcode != IBV_WC_RECV_RDMA_WITH_IMM ||
        !(be32toh(completion->imm_data) & MARK))
        return false;
    struct ibv_recv_wr again = {.wr_id = completion->wr_id};
    struct ibv_recv_wr *refused;
    pthread_mutex_lock(&lock);
    const struct item *pair =
        FIND(&pairs, it->qp->recv_cq == cq && it->qp->qp_num == completion->qp_num);
    if (!pair || ibv_post_recv(pair->qp, &again, &refused))
        abort();
    item_add(&landed, (struct item){.qp = pair->qp,
                                    .start = be32toh(completion->imm_data) & ~MARK,
                                    .size = completion->byte_len});
    pthread_mutex_unlock(&lock);
    return true;
}

static int shim_poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *completions)
{
    const int count = provider.poll_cq(cq, room, completions);
    int kept = 0;
    for (int i = 0; i < count; i++) {
        if (!shim_swallow(cq, &completions[i]))
            completions[kept++] = completions[i];
    }
    return count < 0 ? count : kept;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = REAL(ibv_open_device)(device);
    if (context && !provider.post_send)
        provider = context->ops;
    if (context) {
        context->ops.post_send = shim_post_send;
        context->ops.poll_cq = shim_poll_cq;
    }
    return context;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    struct ibv_qp *qp = REAL(ibv_create_qp)(pd, qp_init_attr);
    pthread_mutex_lock(&lock);
    if (qp)
        item_add(&pairs, (struct item){.qp = qp});
    pthread_mutex_unlock(&lock);
    return qp;
}

/* A write that nothing has read lands in the end all the same. */
static void shim_land(const struct item *write)
{
    for (const struct item *shadow = LIST_FIRST(&shadows); shadow;
         shadow = LIST_NEXT(shadow, link)) {
        const uintptr_t offset = (write->start - shadow->start) % MARK;
        if (shadow->mr->pd == write->qp->pd && offset + write->size <= shadow->size &&
            !gpu_mode_is("lossy"))
            shadow_move(shadow, FAKE_DMA_WRITE, shadow->start + offset, write->size);
    }
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    pthread_mutex_lock(&lock);
    for (struct item *item = LIST_FIRST(&landed), *next; item; item = next) {
        next = LIST_NEXT(item, link);
        if (item->qp != qp)
            continue;
        shim_land(item);
        item_drop(item);
    }
    struct item *pair = FIND(&pairs, it->qp == qp);
    if (pair)
        item_drop(pair);
    pthread_mutex_unlock(&lock);
    return REAL(ibv_destroy_qp)(qp);
}

/* As InfiniBand, a port's LID is the end of its IPv4 address, and its one GID is of no use. */

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
    struct ibv_port_attr *port = (struct ibv_port_attr *)port_attr;
    const int result = REAL(ibv_query_port)(context, port_num, port_attr);
    if (result == 0 && getenv("FAKE_VERBS_LID")) {
        /* This call is also what makes the linker keep the real library behind the shim. */
        const char *name = ibv_get_device_name(context->device);
        port->link_layer = IBV_LINK_LAYER_INFINIBAND;
        port->lid = (uint16_t)(strtol(name + strlen("rxe"), NULL, 10) + 1);
        port->flags = 0;
    }
    return result;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    const int result =
        REAL(_ibv_query_gid_ex)(context, port_num, gid_index, entry, flags, entry_size);
    if (result == 0 && getenv("FAKE_VERBS_LID"))
        entry->gid_type = IBV_GID_TYPE_IB;
    return result;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    struct ibv_qp_attr changed = *attr;
    const uint16_t lid = attr->ah_attr.dlid;
    if (attr_mask & IBV_QP_AV && getenv("FAKE_VERBS_LID")) {
        if (attr->ah_attr.is_global || lid == 0)
            return EINVAL;
        changed.ah_attr.is_global = 1;
        changed.ah_attr.grh =
            (struct ibv_global_route){.dgid.raw = {[10] = 0xff, 0xff, 10, 77, lid >> 8, lid & 0xff},
                                      .sgid_index = 1,
                                      .hop_limit = 64};
    }
    return REAL(ibv_modify_qp)(qp, &changed, attr_mask);
}
