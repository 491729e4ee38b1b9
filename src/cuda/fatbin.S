/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernels, in the section where cuobjdump looks for them. */
        .section .nv_fatbin,"a"
        .balign 16
        .globl tutti_fatbin
        .hidden tutti_fatbin
tutti_fatbin:
        .incbin "tutti.fatbin"
        .section .note.GNU-stack,"",%progbits
