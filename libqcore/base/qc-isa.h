/* Which instruction sets the kernels may use. */
#pragma once

#include <glib.h>

/* Feature bits. An extension follows the set that it belongs to. */
typedef enum {
  QC_ISA_REFERENCE = 0,
  QC_ISA_NEON = 1 << 0,
  QC_ISA_DOT_PRODUCT = 1 << 1,
  QC_ISA_I8MM = 1 << 2,
  QC_ISA_AVX2 = 1 << 3, /* with FMA */
  QC_ISA_AVXVNNI = 1 << 4,
  QC_ISA_AVX512VNNI = 1 << 5,
  QC_ISA_VBMI = 1 << 6,
} QcIsa;

/* Whether the processor has every bit of `isa`, and QCORE_CPU allows it. */
gboolean qc_isa_usable(QcIsa isa);

/* The bits that a value of QCORE_CPU allows, or -1 if it has an unknown name. It is a list with
 * commas: a name allows nothing above that feature, and "-name" rules out that one and those that
 * need it. */
int qc_isa_parse_mask(const char *text);

/* The name that QCORE_CPU uses for one bit, or for none. */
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
