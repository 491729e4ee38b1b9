/* SPDX-License-Identifier: BSD-3-Clause */
/* The 96 names of NCCL 2.32 and their aliases. What is not implemented refuses by name. */
#include "config.h"

#include "suite.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static const char working[] =
    "AllGather AllReduce AlltoAll Bcast Broadcast CommAbort CommCount CommCuDevice CommDeregister "
    "CommDestroy CommFinalize CommGetAsyncError CommInitAll CommInitRank CommInitRankConfig "
    "CommInitRankScalable CommRegister CommSplit CommUserRank CommWindowDeregister "
    "CommWindowRegister Gather GetErrorString GetLastError GetUniqueId GetVersion GroupEnd "
    "GroupStart MemAlloc MemFree Recv RedOpCreatePreMulSum RedOpDestroy Reduce ReduceScatter "
    "Scatter Send";

static const char refusing[] =
    "AllGatherConfig AllReduceConfig AlltoAllConfig BroadcastConfig CommGetUniqueId CommGrow "
    "CommMemStats CommQueryProperties CommResume CommRevoke CommShrink CommSuspend DevCommCreate "
    "DevCommDestroy GatherConfig GetCftDeviceLeInfo GetLsaDevicePointer "
    "GetLsaMultimemDevicePointer GetMultimemDeviceLeInfo GetMultimemDevicePointer "
    "GetPeerDeviceLeInfo GetPeerDevicePointer GinBarrierCreateRequirement "
    "GinInboxA2ACreateRequirement GinOutboxCreateRequirement GroupSimulateEnd "
    "LLA2ACreateRequirement LsaBarrierCreateRequirement ParamBind ParamGet "
    "ParamGetAllParameterKeys ParamGetI16 ParamGetI32 ParamGetI64 ParamGetI8 ParamGetParameter "
    "ParamGetStr ParamGetU16 ParamGetU32 ParamGetU64 ParamGetU8 PutSignal ReduceConfig "
    "ReduceScatterConfig ScatterConfig SetEncryption Signal WaitSignal WinGetUserPtr";

/* These have no result code to refuse with. */
static const char codeless[] = "LLA2ACalcSlots ParamDumpAll ResetDebugInit TeamCft TeamCftMultimem "
                               "TeamLsa TeamRail TeamRankToLsa TeamRankToWorld TeamWorld";

/* Returns how many names the list has. */
static int names_check(const char *list, bool refuses)
{
    Dl_info tutti;
    dladdr(dlsym(RTLD_DEFAULT, "tuttiGetVersion"), &tutti);
    int count = 0;
    for (; *list; count++) {
        const int length = (int)strcspn(list, " ");
        char alias[64];
        snprintf(alias, sizeof(alias), "pnccl%.*s", length, list);
        list += length + (list[length] == ' ');

        Dl_info home;
        const char *name = alias + 1;
        void *address = dlsym(RTLD_DEFAULT, name);
        if (!address || !dladdr(address, &home) || home.dli_fbase != tutti.dli_fbase)
            fail("Tutti does not export %s", name);
        else if (dlsym(RTLD_DEFAULT, alias) != address)
            fail("%s is not an alias of %s", alias, name);
        else if (refuses) /* a refusal reads none of its arguments */
            result_expect(((ncclResult_t(*)(void))address)(), ncclInvalidUsage, name, name);
    }
    return count;
}

static void case_exports(int unused)
{
    (void)unused;
    if (crew.count)
        EXPECT(names_check(working, false) + names_check(refusing, true) +
                   names_check(codeless, false) ==
               96);
}

static void case_texts(int unused)
{
    (void)unused;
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
    case_add((struct test_case){.run = case_exports, .ranks = 1, .traits = NO_COMM},
             "names/exports");
    case_add((struct test_case){.run = case_texts, .ranks = 1, .traits = NO_COMM}, "names/texts");
}
