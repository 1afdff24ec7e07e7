/* As avxvnni-as-evex.c, for the Winograd kernels. */
#define ENCODING "evex"
#define qc_cpu_winograd_u8_avxvnni qc_cpu_winograd_u8_avxvnni_as_evex

#include "cpu/avxvnni/qc-winograd-u8.c" /* NOLINT(bugprone-suspicious-include) */
