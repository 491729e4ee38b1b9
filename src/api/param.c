/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that read the settings. A handle is the address of a setting's name. */
#include "config.h"

#include <stdio.h>

#include "api/api.h"

struct value {
    const char *name;
    bool is_number;
    int64_t number;
    char text[PATH_MAX];
};

static void param_keep(void *context, const struct tutti_setting *setting)
{
    struct value *value = context;
    value->name = setting->name;
    value->is_number = setting->is_number;
    value->number = setting->number;
    snprintf(value->text, sizeof(value->text), "%s", setting->text);
}

static int param_bind(const char *key, ncclParamHandle_t *handle)
{
    const int rc = tutti_api_require(key, "key");
    if (rc)
        return rc;
    const char *name = tutti_settings_find(key);
    if (!name)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "key \"%.80s\" names no setting of Tutti's", key);
    *handle = (ncclParamHandle_t)name;
    return TUTTI_OK;
}

static int param_read(ncclParamHandle_t handle, const void *out, struct value *value)
{
    int count;
    const char **names = tutti_settings_names(&count);
    const int rc = tutti_api_require(out, "out");
    if (rc)
        return rc;
    for (int i = 0; i < count; i++) {
        if (names[i] == (const char *)handle)
            return tutti_settings_show(names[i], param_keep, value);
    }
    return tutti_fail(TUTTI_ERR_ARGUMENT, "h is not a handle from ncclParamBind");
}

ncclResult_t pncclParamBind(ncclParamHandle_t *out, const char *key)
{
    const int rc = tutti_api_require(out, "out");
    return tutti_api_result("ncclParamBind", rc ? rc : param_bind(key, out));
}
TUTTI_EXPORT(ncclParamBind);

static int param_read_number(ncclParamHandle_t handle, const void *out, int64_t lowest,
                             int64_t highest, struct value *value)
{
    const int rc = param_read(handle, out, value);
    if (rc || (value->is_number && value->number >= lowest && value->number <= highest))
        return rc;
    return tutti_fail(TUTTI_ERR_ARGUMENT, "%s is \"%.80s\", which is no number of this type",
                      value->name, value->text);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): one argument is a type */
#define GET_NUMBER(suffix, type, lowest, highest)                          \
    ncclResult_t pncclParamGet##suffix(ncclParamHandle_t h, type *out)     \
    {                                                                      \
        struct value value;                                                \
        const int rc = param_read_number(h, out, lowest, highest, &value); \
        if (!rc)                                                           \
            *out = (type)value.number;                                     \
        return tutti_api_result("ncclParamGet" #suffix, rc);               \
    }                                                                      \
    TUTTI_EXPORT(ncclParamGet##suffix)
/* NOLINTEND(bugprone-macro-parentheses) */

GET_NUMBER(I8, int8_t, INT8_MIN, INT8_MAX);
GET_NUMBER(I16, int16_t, INT16_MIN, INT16_MAX);
GET_NUMBER(I32, int32_t, INT32_MIN, INT32_MAX);
GET_NUMBER(I64, int64_t, INT64_MIN, INT64_MAX);
GET_NUMBER(U8, uint8_t, 0, UINT8_MAX);
GET_NUMBER(U16, uint16_t, 0, UINT16_MAX);
GET_NUMBER(U32, uint32_t, 0, UINT32_MAX);
GET_NUMBER(U64, uint64_t, 0, INT64_MAX);

ncclResult_t pncclParamGetStr(ncclParamHandle_t h, const char **out)
{
    static thread_local struct value value;
    const int rc = param_read(h, out, &value);
    if (!rc)
        *out = value.text;
    return tutti_api_result("ncclParamGetStr", rc);
}
TUTTI_EXPORT(ncclParamGetStr);

static int param_copy(const struct value *value, void *out, int room, int *length)
{
    *length = (int)(value->is_number ? sizeof(value->number) : strlen(value->text) + 1);
    if (*length > room)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "maxLen is %d, but %s has %d bytes", room,
                          value->name, *length);
    memcpy(out, value->is_number ? (const void *)&value->number : value->text, (size_t)*length);
    return TUTTI_OK;
}

ncclResult_t pncclParamGet(ncclParamHandle_t h, void *out, int maxLen, int *len)
{
    struct value value;
    int rc = tutti_api_require(len, "len");
    if (!rc)
        rc = param_read(h, out, &value);
    return tutti_api_result("ncclParamGet", rc ? rc : param_copy(&value, out, maxLen, len));
}
TUTTI_EXPORT(ncclParamGet);

ncclResult_t pncclParamGetParameter(const char *key, const char **value, int *valueLen)
{
    static thread_local struct value found;
    ncclParamHandle_t handle = NULL;
    int rc = tutti_api_require(value, "value");
    if (!rc)
        rc = tutti_api_require(valueLen, "valueLen");
    if (!rc)
        rc = param_bind(key, &handle);
    if (!rc)
        rc = param_read(handle, value, &found);
    if (!rc) {
        *value = found.text;
        *valueLen = (int)strlen(found.text);
    }
    return tutti_api_result("ncclParamGetParameter", rc);
}
TUTTI_EXPORT(ncclParamGetParameter);

ncclResult_t pncclParamGetAllParameterKeys(const char ***table, int *tableLen)
{
    int rc = tutti_api_require(table, "table");
    if (!rc)
        rc = tutti_api_require(tableLen, "tableLen");
    if (!rc)
        *table = tutti_settings_names(tableLen);
    return tutti_api_result("ncclParamGetAllParameterKeys", rc);
}
TUTTI_EXPORT(ncclParamGetAllParameterKeys);

static void param_dump(void *, const struct tutti_setting *setting)
{
    tutti_log(TUTTI_LOG_ASKED, "%s=%s (%s)", setting->name, setting->text,
              setting->origin ? setting->origin : "default");
}

/* The first reading finds the log's file. */
void pncclParamDumpAll(void)
{
    struct tutti_settings settings;
    const int rc = tutti_settings_read(&settings);
    tutti_api_result("ncclParamDumpAll", rc ? rc : tutti_settings_show(NULL, param_dump, NULL));
}
TUTTI_EXPORT(ncclParamDumpAll);

void pncclResetDebugInit(void)
{
    struct tutti_settings settings;
    tutti_api_result("ncclResetDebugInit", tutti_settings_read(&settings));
}
TUTTI_EXPORT(ncclResetDebugInit);
