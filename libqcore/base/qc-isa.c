#include "base/qc-isa.h"

#include "base/qc-error.h"

#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#define ALL_FEATURES (2 * QC_ISA_VBMI - 1)

typedef struct {
  const char *name;
  QcIsa bit, needs;
  QcIsa highest; /* that the name allows: a set's last extension, or the bit itself */
} Feature;

/* Each comes after the one that it needs. */
static const Feature features[] = {
    {"reference", QC_ISA_REFERENCE, QC_ISA_REFERENCE, QC_ISA_REFERENCE},
    {"neon", QC_ISA_NEON, QC_ISA_REFERENCE, QC_ISA_I8MM},
    {"dotprod", QC_ISA_DOT_PRODUCT, QC_ISA_NEON, QC_ISA_DOT_PRODUCT},
    {"i8mm", QC_ISA_I8MM, QC_ISA_DOT_PRODUCT, QC_ISA_I8MM},
    {"avx2", QC_ISA_AVX2, QC_ISA_REFERENCE, QC_ISA_AVX2},
    {"avxvnni", QC_ISA_AVXVNNI, QC_ISA_AVX2, QC_ISA_AVXVNNI},
    {"avx512vnni", QC_ISA_AVX512VNNI, QC_ISA_AVX2, QC_ISA_VBMI},
    {"vbmi", QC_ISA_VBMI, QC_ISA_AVX512VNNI, QC_ISA_VBMI},
};

static int
detect_features(void)
{
  int found = 0;

#if defined(__x86_64__)
  guint eax, ebx, ecx, edx;

  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    found |= QC_ISA_AVX2;
  if (__get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & bit_AVXVNNI))
    found |= QC_ISA_AVXVNNI;
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    found |= QC_ISA_AVX512VNNI;
  if (__builtin_cpu_supports("avx512vbmi"))
    found |= QC_ISA_VBMI;
#elif defined(__aarch64__)
  found |= QC_ISA_NEON;
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
    found |= QC_ISA_DOT_PRODUCT;
  if (getauxval(AT_HWCAP2) & HWCAP2_I8MM)
    found |= QC_ISA_I8MM;
#endif
  return found;
}

static int
drop_unsupported(int bits)
{
  for (guint i = 0; i < G_N_ELEMENTS(features); i++)
    if (features[i].needs && !(bits & features[i].needs))
      bits &= ~features[i].bit;
  return bits;
}

static const Feature *
find_feature(const char *name, gsize length)
{
  for (guint i = 0; i < G_N_ELEMENTS(features); i++)
    if (strlen(features[i].name) == length && strncmp(features[i].name, name, length) == 0)
      return &features[i];
  return NULL;
}

int
qc_isa_parse_mask(const char *text)
{
  int mask = ALL_FEATURES;

  while (text && *text) {
    gboolean rules_out = *text == '-';
    const char *name = text + rules_out, *end = name + strcspn(name, ",");
    const Feature *feature = find_feature(name, end - name);
    if (!feature)
      return -1;
    mask &= rules_out ? ~feature->bit : MAX(2 * (int)feature->highest - 1, 0);
    text = *end ? end + 1 : end;
  }
  return drop_unsupported(mask);
}

gboolean
qc_isa_usable(QcIsa isa)
{
  /* With one more bit, since 0 means that it is not known yet. */
  static gsize usable;

  if (g_once_init_enter(&usable)) {
    int allowed = qc_isa_parse_mask(g_getenv("QCORE_CPU"));
    g_once_init_leave(&usable,
                      drop_unsupported(detect_features() & MAX(allowed, 0)) | (ALL_FEATURES + 1));
  }
  return (usable & isa) == isa;
}

const char *
qc_isa_name(QcIsa isa)
{
  for (guint i = 0; i < G_N_ELEMENTS(features); i++)
    if (features[i].bit == isa)
      return features[i].name;
  return NULL;
}

gboolean
qc_isa_check_environment(GError **error)
{
  if (qc_isa_parse_mask(g_getenv("QCORE_CPU")) >= 0)
    return TRUE;
  return qc_fail(error, QC_ERROR_INVALID_OPTION,
                 "QCORE_CPU is '%s'; it can be reference, avx2, avxvnni, avx512vnni or neon, "
                 "and can rule features out, as in -vbmi or neon,-dotprod,-i8mm",
                 g_getenv("QCORE_CPU"));
}
