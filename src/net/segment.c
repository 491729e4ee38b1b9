/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/segment.h"

#include <sys/mman.h>
#include <unistd.h>

static int segment_create(size_t size, int *fd)
{
    *fd = memfd_create("tutti", MFD_CLOEXEC);
    if (*fd < 0)
        return tutti_fail_errno("memfd_create");
    return ftruncate(*fd, (off_t)size) ? tutti_fail_errno("ftruncate of shared memory") : TUTTI_OK;
}

static int segment_map(int fd, size_t size, struct tutti_segment *segment)
{
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return tutti_fail_errno("mmap of shared memory");
    /* A forked data loader has no use for it, and would keep it alive. */
    madvise(base, size, MADV_DONTFORK);
    *segment = (struct tutti_segment){base, size};
    return TUTTI_OK;
}

int tutti_segment_create(size_t size, struct tutti_segment *segment)
{
    const int rc = segment_map(-1, size, segment);
    /* A GPU and a NIC then miss their address translations less often. */
    if (!rc)
        madvise(segment->base, size, MADV_HUGEPAGE);
    return rc;
}

int tutti_segment_share(struct tutti_bootstrap *bootstrap, size_t size,
                        struct tutti_segment *segment, int *fd)
{
    int shared = -1;
    int rc = tutti_bootstrap_rank(bootstrap) == 0 ? segment_create(size, &shared) : TUTTI_OK;
    const int sent = tutti_bootstrap_share(bootstrap, 0, &shared);
    if (!rc)
        rc = sent;
    if (!rc && shared >= 0)
        rc = segment_map(shared, size, segment);
    rc = tutti_bootstrap_agree(bootstrap, rc);
    if (!rc && fd)
        *fd = shared;
    else if (shared >= 0)
        close(shared);
    return rc;
}

void tutti_segment_unmap(struct tutti_segment *segment)
{
    if (segment->base)
        munmap(segment->base, segment->size);
    segment->base = NULL;
}
