/* SPDX-License-Identifier: BSD-3-Clause */
/* What tutti run tells its loader module. */
#ifndef TUTTI_CMD_REDIRECT_H
#define TUTTI_CMD_REDIRECT_H

/* The path of the library that is to load in place of any libnccl. */
#define REDIRECT_VARIABLE "TUTTI_RUN_LIBRARY"

#endif
