/* SPDX-License-Identifier: BSD-3-Clause */
/* The benchmark's own kernels. */
        .section .rodata
        .balign 16
        .globl bench_fatbin
bench_fatbin:
        .incbin "bench.fatbin"
        .section .note.GNU-stack,"",%progbits
