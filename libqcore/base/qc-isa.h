/* Which instruction sets the kernels may use. */
#pragma once

#include <glib.h>

typedef enum {
  QC_ISA_REFERENCE,
  QC_ISA_NEON,
  QC_ISA_AVX2, /* with FMA */
  QC_ISA_AVXVNNI,
  QC_ISA_AVX512VNNI,
} QcIsa;

/* Whether the processor has `isa`, and QCORE_CPU allows it. */
gboolean qc_isa_usable(QcIsa isa);

/* The name that QCORE_CPU uses. */
const char *qc_isa_name(QcIsa isa);

/* Fails when QCORE_CPU holds an unknown name. */
gboolean qc_isa_check_environment(GError **error);
