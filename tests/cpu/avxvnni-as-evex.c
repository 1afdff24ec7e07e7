/* The AVX-VNNI kernels with their one special instruction in its AVX-512 encoding. */
#define ENCODING "evex"
#define qc_cpu_conv_u8_avxvnni qc_cpu_conv_u8_avxvnni_as_evex

#include "cpu/avxvnni/qc-conv-u8.c" /* NOLINT(bugprone-suspicious-include) */
