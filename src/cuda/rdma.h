/* SPDX-License-Identifier: BSD-3-Clause */
/* What a NIC needs to know of a GPU and its memory. */
#ifndef TUTTI_CUDA_RDMA_H
#define TUTTI_CUDA_RDMA_H

#include "cuda/gpu.h"
#include "net/link.h"

/* Readies a device's memory for a NIC, inside its context. The caller closes the descriptor. */
int tutti_rdma_describe(int device, char *base, size_t bytes, struct tutti_region *region);

/*
 * Completes the region of a GPU rank's user, which is described as host memory so far. False if it
 * is neither that nor memory of this GPU that a NIC can use.
 */
bool tutti_rdma_inspect(struct tutti_gpu_place place, struct tutti_region *region);

/* The current context, and a way for one of our threads to have it for the rest of its life. */
void *tutti_rdma_context(void);
void tutti_rdma_enter(void *context);

/* distance.c: from the GPU at a PCI address to NICs, by their RDMA names or their own addresses. */
void tutti_distance_to_nics(const char *bus, const char *const *names, size_t count,
                            enum tutti_distance *distances);

#endif
