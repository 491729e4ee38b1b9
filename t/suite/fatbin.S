/* SPDX-License-Identifier: BSD-3-Clause */
/* The suite's own kernel. */
        .section .rodata
        .balign 16
        .globl suite_fatbin
suite_fatbin:
        .incbin "suite.fatbin"
        .section .note.GNU-stack,"",%progbits
