/* The table of kernels. It starts with the references, and each usable instruction set overrides
 * what it does better. */
#pragma once

#include "base/qc-debug.h"
#include "base/qc-isa.h"
#include "runtime/qc-plan.h"
#include "threads/qc-caches.h"

#include <math.h>

/* How far a kernel may read beyond an image, and read or write beyond its scratch memory. */
#define QC_CPU_SLACK 128

/* QC_INLINE is for a body that callers specialise by passing constants. UNROLLED goes before a loop
 * with a constant count, so that the arrays it indexes can live in registers. Neither changes a
 * result, and builds for debugging would take minutes with them. */
#if QC_DEBUG_BUILD
#define QC_INLINE static inline
#define UNROLLED
#else
#define QC_INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif
#endif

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

/* Saturating to uint8 */

/* Below 2^31 by more than any error in estimating a bound. */
#define QC_SAFELY_INT32 2e9

/* The cheapest way to apply a QcSaturation exactly. */
typedef enum {
  QC_SATURATE_PLAIN,   /* to 0..255, with no zero point; every value fits int32 */
  QC_SATURATE_SHIFTED, /* the same, with a zero point */
  QC_SATURATE_GENERAL,
} QcSaturationKind;

typedef struct {
  QcSaturationKind kind;
  gint32 zero_point_pair; /* in both 16-bit halves */
  float low, high;        /* the bounds, less the zero point */
} QcCpuSaturation;

/* `largest` bounds the magnitude of the values; it is infinite or NaN when nothing does. */
static inline QcCpuSaturation
qc_cpu_saturation(const QcSaturation *saturation, double largest)
{
  int zero_point = saturation->zero_point;
  QcSaturationKind kind = zero_point ? QC_SATURATE_SHIFTED : QC_SATURATE_PLAIN;

  if (saturation->min != 0 || saturation->max != 255 || !(largest < QC_SAFELY_INT32))
    kind = QC_SATURATE_GENERAL;
  return (QcCpuSaturation){.kind = kind,
                           .zero_point_pair = zero_point * 0x10001,
                           .low = saturation->min - zero_point,
                           .high = saturation->max - zero_point};
}

typedef struct {
  float a_scale, b_scale, offset;
  float a_excess, b_excess; /* -2^23 times the scales */
  QcCpuSaturation saturation;
} QcCpuAdder;

static inline QcCpuAdder
qc_cpu_adder(const QcAddStep *add)
{
  double largest = 255. * fabsf(add->a_scale) + 255. * fabsf(add->b_scale) + fabsf(add->offset);

  return (QcCpuAdder){.a_scale = add->a_scale,
                      .b_scale = add->b_scale,
                      .offset = add->offset,
                      .a_excess = -0x1p23F * add->a_scale,
                      .b_excess = -0x1p23F * add->b_scale,
                      .saturation =
                          qc_cpu_saturation(&(QcSaturation){0, add->min, add->max}, largest)};
}

/* Element by element */

typedef struct {
  guint8 *data;
  gint64 row_stride, column_stride; /* bytes */
} QcCpuPlane;

/* y = f(a) or f(a, b). `y` may be `a` for one table or an addition. Nothing beyond the elements is
 * read. */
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
  QC_MAP_SWISH,           /* QcSwishStep */
  QC_N_MAP_KINDS,
} QcMapKind;

typedef struct {
  const char *name;
  void (*run)(const QcCpuMap *map, gconstpointer parameters);
} QcMapKernel;

/* Convolutions
 *
 * Everything is counted in 32-bit *lanes*, each of which holds `depth` elements: four bytes, two
 * int16 or one float. For each lane of the filter, a kernel multiplies a lane of input by a lane of
 * weights for each output channel, and adds the products to that channel's sum. Output channels are
 * cut into *panels* of a few vectors. A packed panel has a row of biases, a row of multipliers, and
 * a row of weights for each lane of the filter. With a gate, rows of spans, offsets and gains
 * follow. */

#define QC_BLOCK_SIZE 16
#define QC_MAX_PANEL_VECTORS 4
#define QC_LANE_SIZE 4
#define QC_PANEL_HEADER_ROWS 2
#define QC_PANEL_GATE_ROWS 3

/* How many vectors the next panel has. A last panel of one vector would be bound by its loads. */
static inline int
qc_cpu_panel_vectors(gint64 vectors_left, int most)
{
  return vectors_left == most + 1 && most > 2 ? most - 1 : MIN(vectors_left, most);
}

typedef enum {
  QC_EPILOGUE_PLAIN,   /* QC_SATURATE_PLAIN, with no residual */
  QC_EPILOGUE_SHIFTED, /* QC_SATURATE_SHIFTED, with no residual */
  QC_EPILOGUE_ADD,     /* a residual, and neither saturation is QC_SATURATE_GENERAL */
  QC_EPILOGUE_GENERAL, /* any other uint8 output without a gate */
  QC_EPILOGUE_GATE,    /* with no residual */
  QC_EPILOGUE_FLOAT,
  QC_N_EPILOGUE_KINDS,
} QcEpilogueKind;

/* Half of a QcGate, whole and in bytes, for instruction sets that can look up only those. */
typedef struct {
  _Alignas(QC_ARENA_ALIGNMENT) guint16 entries[QC_GATE_SIZE];
  guint8 low_bytes[QC_GATE_SIZE], high_bytes[QC_GATE_SIZE];
} QcCpuGateTable;

typedef struct {
  QcCpuGateTable starts, rises;
  gboolean needs_bounds; /* values may leave int32, or the output does not take all of 0..255 */
  guint16 min, max;
} QcCpuGate;

/* What becomes of the sums. */
typedef struct {
  QcEpilogueKind kind;
  QcCpuSaturation saturation;
  QcCpuAdder adder;
  QcClamp clamp, residual_clamp;
  QcCpuGate gate;
} QcCpuEpilogue;

/* Some pixels and channels of a convolution's output. Offsets and strides are in bytes.
 *
 * For pixel i and lane j of the filter, a matrix product reads one lane at
 * input + pixel_offsets[i] + lane_offsets[j]. A depthwise convolution reads a lane for each channel
 * from there on. */
typedef struct {
  const guint8 *input;
  const gint32 *pixel_offsets, *lane_offsets;
  gint64 n_pixels, filter_lanes;
  const guint8 *panels;
  gint64 channels;
  int panel_vectors; /* the most that a panel has */
  guint8 *output;
  const guint8 *residual; /* or NULL */
  gint64 output_stride, residual_stride;
  const QcCpuEpilogue *epilogue;
} QcCpuBlock;

/* Makes a row of lanes, each with one channel's values in `depth` rows of an image. */
typedef struct {
  const guint8 *rows[4];
  gint64 columns, channels, pixel_size;
  gint64 before, after; /* columns of padding */
  gint32 padding;       /* one lane of it */
  guint8 *output;       /* up to four vectors beyond the end may be overwritten */
  gint64 pitch;         /* bytes for each column: whole vectors */
} QcCpuInterleave;

/* Some output rows of a depthwise convolution, whose square filter has a `size` of 3 or 5
 * and a `stride` of 1 or 2. kernels/qc-direct-depthwise.h shows the order of a panel's channels. */
typedef struct {
  int size, stride, pad;
  gint32 padding;            /* the input's zero point, in each byte */
  const guint8 *const *rows; /* of input, as for a multiple of four output rows */
  gint64 input_stride, input_row_size;
  gint64 n_rows, n_columns, channels;
  const guint8 *panels;
  gint64 panel_size;
  guint8 *output;
  gint64 output_stride, output_row_stride;
  QcCpuSaturation saturation;
  QcClamp clamp;
  const QcCpuGate *gate; /* or NULL */
} QcCpuDirectJob;

/* When the `left` last channels fill at most a half or a quarter of a vector of `width`, it is
 * *folded*: it holds those channels of 2 or 4 rows or pixels. No part is smaller than a block. */
static inline int
qc_cpu_fold(gint64 left, int width)
{
  gint64 part = MAX(left, QC_BLOCK_SIZE);

  if (4 * part <= width)
    return 4;
  return 2 * part <= width ? 2 : 1;
}

typedef struct {
  const char *gemm_name, *depthwise_name, *direct_name;
  int lanes; /* in a vector */
  int depth;
  /* How many lanes of a filter one instruction takes. They are adjacent in the input, and in a
   * panel each channel's lie side by side. */
  int joined_lanes;
  float dot_cost; /* in vector instructions, for one lane of a vector of channels */
  int panel_vectors;
  int tile_rows; /* of the widest panel */
  int min_weight, max_weight;
  int max_pair_sum; /* how large the sum of the two weights in half a lane may be; 0 for any */
  int input_shift;  /* what staging subtracts from each input */
  /* Converts input to the elements of lanes; NULL when it has that form already. */
  void (*stage)(const QcCpuMap *map);
  void (*gemm)(const QcCpuBlock *block);
  void (*interleave)(const QcCpuInterleave *rows);
  void (*depthwise)(const QcCpuBlock *block);
  void (*direct_depthwise)(const QcCpuDirectJob *job);
} QcConvKernels;

typedef struct _QcWinogradKernels QcWinogradKernels;

/* Pools and resizing */

/* Adjacent output pixels whose windows, cut to the image, have one size. Strides are in bytes. */
typedef struct {
  const guint8 *input;
  gint64 rows, columns, row_stride, column_stride; /* of a window */
  gint64 n_pixels, channels, input_stride, output_stride;
  guint8 *output;
  const QcPoolStep *pool;
  gint64 position; /* the first pixel's index in pool->multipliers */
} QcCpuWindows;

typedef struct {
  const char *name;
  void (*run)(const QcCpuWindows *windows);
} QcPoolKernel;

/* One output row of a resize. */
typedef struct {
  const guint8 *top, *bottom;
  float weight;
  const QcResizeTap *columns;
  gboolean nearest;
  gint64 n_pixels, channels, input_stride, output_stride;
  guint8 *output;
} QcCpuResizeRow;

typedef struct {
  const char *name;
  void (*run)(const QcCpuResizeRow *row);
} QcResizeKernel;

typedef enum {
  QC_CPU_UINT8,
  QC_CPU_FLOAT,
  QC_CPU_N_TYPES,
} QcCpuType;

typedef struct _QcTransformerKernels QcTransformerKernels;

/* Arrays go by the type of the input. An empty entry leaves its steps to the reference. */
typedef struct {
  QcIsa isa; /* the best that has added kernels */
  QcCacheSizes caches;
  /* How many bytes of weights arrive from beyond those caches during one vector instruction. */
  float streaming_rate;
  /* For operands whose columns are adjacent or broadcast. Others go to qc_cpu_strided_maps[]. */
  QcMapKernel maps[QC_N_MAP_KINDS];
  /* Three planes with adjacent rows, to dense pixels of three columns. */
  QcMapKernel quantize_planes;
  /* Copies to adjacent columns: from adjacent rows; from two planes of bytes to dense pairs; and
   * from every other byte. */
  QcMapKernel transpose[QC_CPU_N_TYPES], zip, unzip;
  const QcConvKernels *conv[QC_CPU_N_TYPES];
  /* Only a matrix product of uint8, which is faster than that of conv[] where it takes a layer's
   * weights. */
  const QcConvKernels *faster_gemm;
  const QcWinogradKernels *winograd[QC_CPU_N_TYPES];
  int forced_winograd_tile; /* for tests and benchmarks: 2 or 4, whatever it costs */
  QcPoolKernel max_pool[QC_CPU_N_TYPES], average_pool[QC_CPU_N_TYPES];
  QcResizeKernel resize[QC_CPU_N_TYPES];
  const QcTransformerKernels *transformer; /* see qc-cpu-transformer.h */
} QcCpuKernels;

extern const QcMapKernel qc_cpu_strided_maps[QC_N_MAP_KINDS];

void qc_cpu_kernels_init(QcCpuKernels *self, gboolean (*is_usable)(QcIsa isa));

/* What each instruction set's folder provides. */
typedef void QcCpuInstaller(QcCpuKernels *kernels);

QcCpuInstaller qc_cpu_install_avx2, qc_cpu_install_table_avx2;
QcCpuInstaller qc_cpu_install_avx512, qc_cpu_install_table_avx512vbmi;
QcCpuInstaller qc_cpu_install_neon, qc_cpu_install_table_neon;
QcCpuInstaller qc_cpu_install_transformer_avx2, qc_cpu_install_transformer_avx512;
QcCpuInstaller qc_cpu_install_transformer_neon;

extern const QcConvKernels qc_cpu_conv_f32_avx2, qc_cpu_conv_u8_avx2, qc_cpu_conv_u8_avxvnni;
extern const QcConvKernels qc_cpu_conv_f32_avx512, qc_cpu_conv_u8_avx512vnni;
extern const QcConvKernels qc_cpu_conv_f32_neon, qc_cpu_conv_u8_neon, qc_cpu_conv_u8_neondot;
extern const QcConvKernels qc_cpu_gemm_u8_avx2_pairs, qc_cpu_gemm_u8_i8mm;
