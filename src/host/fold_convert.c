/* SPDX-License-Identifier: BSD-3-Clause */
/* Converts partial results that travel as fp32. */
#include "config.h"

#include "host/fold.h"
#include "host/fold_environment.h"

/* The type is a constant wherever these are inlined, so that the loops can be vectorised. */

TUTTI_INLINE void convert_widen(enum tutti_type type, const void *from, float *to, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] =
            tutti_minifloat_widen(type, tutti_type_size(type) == 1 ? ((const uint8_t *)from)[i]
                                                                   : ((const uint16_t *)from)[i]);
}

TUTTI_INLINE void convert_narrow(enum tutti_type type, const float *from, void *to, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const uint32_t code = tutti_minifloat_narrow(type, from[i]);
        if (tutti_type_size(type) == 1)
            ((uint8_t *)to)[i] = (uint8_t)code;
        else
            ((uint16_t *)to)[i] = (uint16_t)code;
    }
}

#define CONVERT(convert, type, ...)                            \
    ((type) == TUTTI_BF16   ? convert(TUTTI_BF16, __VA_ARGS__) \
     : (type) == TUTTI_F16  ? convert(TUTTI_F16, __VA_ARGS__)  \
     : (type) == TUTTI_E4M3 ? convert(TUTTI_E4M3, __VA_ARGS__) \
                            : convert(TUTTI_E5M2, __VA_ARGS__))

void tutti_fold_widen(enum tutti_type type, const void *from, float *to, size_t count)
{
    CONVERT(convert_widen, type, from, to, count);
}

/* Out of line, so that no arithmetic can leave the default environment. */
__attribute__((noinline)) static void convert_narrow_any(enum tutti_type type, const float *from,
                                                         void *to, size_t count)
{
    CONVERT(convert_narrow, type, from, to, count);
}

void tutti_fold_narrow(enum tutti_type type, const float *from, void *to, size_t count)
{
    struct fold_environment saved;
    fold_environment_enter(&saved);
    convert_narrow_any(type, from, to, count);
    fold_environment_leave(&saved);
}
