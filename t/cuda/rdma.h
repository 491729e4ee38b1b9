/* SPDX-License-Identifier: BSD-3-Clause */
/* How a modelled NIC reaches the driver's GPU memory. */
#ifndef FAKE_RDMA_H
#define FAKE_RDMA_H

#include <stddef.h>
#include <stdint.h>

/* What a dmabuf descriptor's file holds. */
struct fake_dmabuf {
    uintptr_t start;
    size_t size;
};

enum fake_dma {
    FAKE_DMA_CHECK,
    FAKE_DMA_READ,
    FAKE_DMA_WRITE,
};

/* Copies from or to GPU memory. False unless the range is in one allocation that a NIC may use. */
__attribute__((visibility("default"))) bool fakeCudaDma(enum fake_dma action, uintptr_t address,
                                                        size_t size, char *host);

#endif
