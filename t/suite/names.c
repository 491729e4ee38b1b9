/* SPDX-License-Identifier: BSD-3-Clause */
/* Versions and error texts. t/manual.c checks the exported names. */
#include "config.h"

#include "suite.h"

#include <string.h>

static void case_texts(int)
{
    int version = 0;
    MUST(ncclGetVersion(&version));
    EXPECT(version == NCCL_VERSION_CODE && version == 22707);
    EXPECT(strcmp(tuttiGetVersion(), TUTTI_BUILD_VERSION) == 0);
    /* One past the last code has a text too, and no two texts are the same. */
    for (int code = 0; code <= ncclNumResults; code++)
        for (int other = 0; other < code; other++)
            EXPECT(strcmp(ncclGetErrorString(code), ncclGetErrorString(other)) != 0);
    EXPECT(ncclGetErrorString((ncclResult_t)-5)[0]);
}

void names_register(void)
{
    case_add((struct test_case){.run = case_texts, .ranks = 1, .traits = NO_COMM}, "names/texts");
}
