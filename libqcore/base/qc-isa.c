#include "base/qc-isa.h"

#include "base/qc-error.h"

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

static const char *const names[] = {"reference", "neon", "avx2", "avxvnni", "avx512vnni"};

static gboolean
processor_has(QcIsa isa)
{
#if defined(__x86_64__)
  gboolean avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  guint eax, ebx, ecx, edx;

  if (isa == QC_ISA_AVX2)
    return avx2;
  if (isa == QC_ISA_AVXVNNI)
    return avx2 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & bit_AVXVNNI);
  if (isa == QC_ISA_AVX512VNNI)
    return avx2 && __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
  if (isa == QC_ISA_NEON)
    return TRUE;
#endif
  return isa == QC_ISA_REFERENCE;
}

/* The highest allowed QcIsa, or -1 for an unknown name. */
static int
read_cap(void)
{
  const char *name = g_getenv("QCORE_CPU");

  if (!name || !*name)
    return G_N_ELEMENTS(names) - 1;
  for (guint isa = 0; isa < G_N_ELEMENTS(names); isa++)
    if (g_str_equal(name, names[isa]))
      return isa;
  return -1;
}

gboolean
qc_isa_usable(QcIsa isa)
{
  static gsize usable;

  if (g_once_init_enter(&usable)) {
    gsize found = 1 << QC_ISA_REFERENCE;
    for (int candidate = read_cap(); candidate > QC_ISA_REFERENCE; candidate--)
      if (processor_has(candidate))
        found |= 1 << candidate;
    g_once_init_leave(&usable, found);
  }
  return (usable >> isa) & 1;
}

gboolean
qc_isa_has_extension(QcIsaExtension extension)
{
#if defined(__x86_64__)
  return extension == QC_ISA_VBMI && __builtin_cpu_supports("avx512vbmi");
#elif defined(__aarch64__)
  return extension == QC_ISA_DOT_PRODUCT && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return FALSE;
#endif
}

const char *
qc_isa_name(QcIsa isa)
{
  return names[isa];
}

gboolean
qc_isa_check_environment(GError **error)
{
  if (read_cap() >= 0)
    return TRUE;
  return qc_fail(error, QC_ERROR_INVALID_OPTION,
                 "QCORE_CPU is '%s'; it can be reference, avx2, avxvnni, avx512vnni or neon",
                 g_getenv("QCORE_CPU"));
}
