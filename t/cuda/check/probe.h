/* SPDX-License-Identifier: BSD-3-Clause */
/* The parameter of the self-test's kernels. */
#ifndef FAKE_CHECK_PROBE_H
#define FAKE_CHECK_PROBE_H

#include <stdint.h>

struct probe {
    uint64_t *to;
    const uint64_t *from;
    uint64_t value;
};

#endif
