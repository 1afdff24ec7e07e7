/* The table of kernels. It starts with the references, and each usable instruction set overrides
 * what it does better. */
#pragma once

#include "base/qc-isa.h"
#include "runtime/qc-plan.h"

/* How far a kernel may read beyond an image, and read or write beyond its scratch memory. */
#define QC_CPU_SLACK 128

/* For a body that callers specialise by passing constants. */
#define QC_INLINE static inline __attribute__((always_inline))

static inline gint64
qc_divide_up(gint64 value, gint64 divisor)
{
  return (value + divisor - 1) / divisor;
}

static inline gint64
qc_round_up(gint64 value, gint64 multiple)
{
  return qc_divide_up(value, multiple) * multiple;
}

/* Element by element */

typedef struct {
  guint8 *data;
  gint64 row_stride, column_stride; /* bytes */
} QcCpuPlane;

/* y = f(a) or f(a, b). `y` may be `a`. Nothing beyond the elements is read. */
typedef struct {
  gint64 rows, columns;
  QcCpuPlane a, b, y;
} QcCpuMap;

typedef enum {
  QC_MAP_ADD_U8,          /* parameters: QcAddStep */
  QC_MAP_ADD_F32,         /* QcAddStep */
  QC_MAP_MUL_U8,          /* QcMulStep */
  QC_MAP_MUL_F32,         /* QcMulStep */
  QC_MAP_TABLE,           /* QcTableStep, with one table */
  QC_MAP_TABLE_BY_COLUMN, /* QcTableStep */
  QC_MAP_QUANTIZE,        /* QcConvertStep */
  QC_MAP_DEQUANTIZE,      /* QcConvertStep */
  QC_MAP_COPY,            /* gsize, of an element */
  QC_N_MAP_KINDS,
} QcMapKind;

typedef struct {
  const char *name;
  void (*run)(const QcCpuMap *map, gconstpointer parameters);
} QcMapKernel;

typedef struct {
  QcIsa isa; /* the best that has added kernels */
  /* For adjacent columns. Other strides go to qc_cpu_strided_maps[]. */
  QcMapKernel maps[QC_N_MAP_KINDS];
  /* Three planes with adjacent rows, to dense pixels of three columns. */
  QcMapKernel quantize_planes;
} QcCpuKernels;

extern const QcMapKernel qc_cpu_strided_maps[QC_N_MAP_KINDS];

void qc_cpu_kernels_init(QcCpuKernels *self, gboolean (*is_usable)(QcIsa isa));
