/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "span/fabric.h"

int tutti_fabric_create(const struct tutti_fabric_setup *setup, struct tutti_fabric *fabric)
{
    (void)setup;
    *fabric = (struct tutti_fabric){0};
    return TUTTI_OK;
}
