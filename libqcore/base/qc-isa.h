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

/* What only some processors with a set have. QCORE_CPU rules it out together with its set. */
typedef enum {
  QC_ISA_VBMI,
  QC_ISA_DOT_PRODUCT,
} QcIsaExtension;

gboolean qc_isa_has_extension(QcIsaExtension extension);

/* The name that QCORE_CPU uses. */
const char *qc_isa_name(QcIsa isa);

/* Fails when QCORE_CPU holds an unknown name. */
gboolean qc_isa_check_environment(GError **error);

/* Begins the definition of a function whose loops the compiler also vectorizes for AVX2. Nothing is
 * fused or reordered, so both versions give the same results.
 *
 *     static QC_MULTIVERSION(void, halve, (float *x, int count), (x, count)) { ... } */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#ifdef __x86_64__
#define QC_MULTIVERSION(type, name, parameters, arguments)                             \
  type name parameters;                                                                \
  static inline __attribute__((always_inline)) type name##_body parameters;            \
  static __attribute__((target("avx2"))) type name##_avx2 parameters                   \
  {                                                                                    \
    return name##_body arguments;                                                      \
  }                                                                                    \
  type name parameters                                                                 \
  {                                                                                    \
    return qc_isa_usable(QC_ISA_AVX2) ? name##_avx2 arguments : name##_body arguments; \
  }                                                                                    \
  static inline type name##_body parameters
#else
#define QC_MULTIVERSION(type, name, parameters, arguments) type name parameters
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

/* As QC_MULTIVERSION, with an AVX-512 version too: for loops that compute more than they load. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#ifdef __x86_64__
#define QC_TARGET_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
#define QC_MULTIVERSION_512(name, parameters, arguments)                      \
  void name parameters;                                                       \
  static inline __attribute__((always_inline)) void name##_inline parameters; \
  static QC_TARGET_AVX512 void name##_avx512 parameters                       \
  {                                                                           \
    name##_inline arguments;                                                  \
  }                                                                           \
  static QC_MULTIVERSION(void, name##_narrow, parameters, arguments)          \
  {                                                                           \
    name##_inline arguments;                                                  \
  }                                                                           \
  void name parameters                                                        \
  {                                                                           \
    if (qc_isa_usable(QC_ISA_AVX512VNNI))                                     \
      name##_avx512 arguments;                                                \
    else                                                                      \
      name##_narrow arguments;                                                \
  }                                                                           \
  static inline void name##_inline parameters
#else
#define QC_MULTIVERSION_512(name, parameters, arguments) void name parameters
#endif
/* NOLINTEND(bugprone-macro-parentheses) */
