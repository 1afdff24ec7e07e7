/* Direct depthwise convolution: 3x3 and 5x5 filters, straight from the image. Included by
 * qc-conv.h.
 *
 * The kernel moves along a row. It reads each input column once, and adds it to the sums of every
 * window that holds it. For 3x3 with stride 1:
 *
 *     input column    x-2   x-1    x    x+1   x+2
 *     sums[0]          w0    w1   w2                  complete after column x: stored
 *     sums[1]                w0   w1    w2            becomes sums[0]
 *     sums[2]                     w0    w1    w2      starts from the bias
 *
 * One dot() covers a whole column of taps, since two rounds of zips gather a channel's values in
 * the rows a, b and c into one lane. A 16-byte block of each row, with channels 0 to 15, gives a
 * block of each of a panel's four vectors:
 *
 *     a0 a1 ... a15        vector 0:  a0  b0  c0  . | a1  b1  c1  . | a2 ... | a3 ...
 *     b0 b1 ... b15   ->   vector 1:  a4  b4  c4  . | a5  b5  c5  . | ...
 *     c0 c1 ... c15        vector 2:  a8  b8  c8  . | ...
 *                          vector 3:  a12 b12 c12 . | ...          (the weight for . is 0)
 *
 * So lane i of block b of vector v has channel 16 * b + 4 * v + i, and the driver packs the weights
 * in that order. Packing the four results to bytes restores the image's order with no permutation.
 * Floats need no zips, and stay in order. */
#pragma once

#include "cpu/kernels/qc-epilogue.h"
#include "cpu/kernels/qc-interleave.h"

#define MAX_FILTER_SIZE 5
/* The input rows under four output rows, at a stride of 2. */
#define MAX_FOLDED_ROWS (3 * 2 + MAX_FILTER_SIZE)
/* The vectors of a 3x3 filter of bytes, which stay in registers where there are 32. */
#define KEPT_WEIGHTS 12

/* Constants once all is inlined. */
typedef struct {
  int size, stride;
  int fold; /* the output rows that share a vector, where the channels do not fill it */
} Filter;

QC_INLINE int
count_groups(Filter filter)
{
  return (filter.size + DEPTH - 1) / DEPTH;
}

/* How many windows are open after an output has been stored. */
QC_INLINE int
count_open(Filter filter)
{
  return (filter.size - 1) / filter.stride;
}

typedef struct {
  const guint8 *const *rows;
  gint64 offset;
  Bytes values[MAX_FILTER_SIZE]; /* by row of the filter */
} Column;

QC_INLINE void
load_quantized(Column *column, Filter filter)
{
  UNROLLED
  for (int tap = 0; tap < filter.size; tap++) {
    const guint8 *parts[4];
    UNROLLED
    for (int i = 0; i < filter.fold; i++)
      parts[i] = column->rows[i * filter.stride + tap] + column->offset;
    column->values[tap] = shift_input(load_parts(parts, filter.fold));
  }
}

/* One quarter of the channels, with the rows of one group in each lane. */
QC_INLINE Bytes
read_quarter(const Column *column, Filter filter, int group, int quarter)
{
  Bytes x[4] = {0};

  if (DEPTH == 1)
    return load(column->rows[quarter * filter.fold / 4 * filter.stride + group] + column->offset +
                quarter % (4 / filter.fold) * VECTOR_SIZE);

  UNROLLED
  for (int i = 0; i < DEPTH; i++)
    x[i * 4 / DEPTH] = column->values[MIN(group * DEPTH + i, filter.size - 1)];
  return (Bytes)zip_shorts(zip_bytes(x[0], x[1], quarter / 2), zip_bytes(x[2], x[3], quarter / 2),
                           quarter % 2);
}

/* `tap` is the column's place in the oldest window. */
QC_INLINE void
add_column(const Column *column, const Bytes *weights, int tap, Filter filter,
           Sums sums[MAX_FILTER_SIZE][4])
{
  const int windows = count_open(filter) + 1;

  UNROLLED
  for (int quarter = 0; quarter < 4; quarter++) {
    UNROLLED
    for (int group = 0; group < count_groups(filter); group++) {
      Bytes x = read_quarter(column, filter, group, quarter);
      UNROLLED
      for (int window = 0; window < windows; window++) {
        int lane = group * filter.size + tap - window * filter.stride;
        if (window * filter.stride <= tap)
          sums[window][quarter] = dot(sums[window][quarter], x, weights[4 * lane + quarter]);
      }
    }
  }
}

/* Integers are padded with their zero point, which the bias takes off again; floats with nothing.
 */
QC_INLINE void
add_column_or_padding(const QcCpuDirectJob *job, Column *column, const Bytes *weights, int tap,
                      Filter filter, Sums sums[MAX_FILTER_SIZE][4])
{
  gboolean inside = (guint64)column->offset < (guint64)job->input_row_size;

  UNROLLED
  for (int i = 0; i < filter.size; i++)
    column->values[i] = shift_input((Bytes)splat_int(job->padding));
  if (DEPTH > 1 && G_LIKELY(inside))
    load_quantized(column, filter);
  if (DEPTH > 1 || G_LIKELY(inside))
    add_column(column, weights, tap, filter, sums);
}

/* Where the results of a window go. */
typedef struct {
  guint8 *data;
  gint64 rows, size; /* how many of the folded rows exist, and the bytes of each */
  GateChannels gate_channels;
  Located pending;
} Target;

QC_INLINE void
store_bytes(const QcCpuDirectJob *job, const Target *target, gint64 x, int fold, Bytes y)
{
  store_folded(target->data + x * job->output_stride, job->output_row_stride, fold, y, target->rows,
               target->size);
}

/* A gate is a long chain of dependent instructions, so its second half runs one window late, beside
 * the first half of the next. */
QC_INLINE void
store_window_as_quantized(const QcCpuDirectJob *job, const Sums sums[4], const guint8 *multipliers,
                          Target *target, gint64 x, int fold, QcEpilogueKind kind)
{
  Floats scaled[4];

  UNROLLED
  for (int i = 0; i < 4; i++)
    scaled[i] = to_floats((Ints)sums[i]) * (Floats)load(multipliers + i * VECTOR_SIZE);
  if (kind != QC_EPILOGUE_GATE) {
    store_bytes(job, target, x, fold,
                pack_quantized(scaled, &job->saturation, saturation_kind(kind)));
    return;
  }
  Located next = locate_in_gate(scaled, job->gate, &target->gate_channels);
  if (G_LIKELY(x > 0))
    store_bytes(job, target, x - 1, fold,
                apply_gate(&target->pending, job->gate, &target->gate_channels));
  target->pending = next;
}

QC_INLINE void
store_window_as_floats(const QcCpuDirectJob *job, const Sums sums[4], const Target *target,
                       gint64 x, int fold)
{
  UNROLLED
  for (int i = 0; i < 4; i++) {
    int row = i * fold / 4, offset = i % (4 / fold) * VECTOR_SIZE;
    if (row == 0 || row < target->rows)
      store_up_to(target->data + x * job->output_stride + row * job->output_row_stride + offset,
                  (Bytes)clamp_floats((Floats)sums[i], &job->clamp), target->size - offset);
  }
}

/* `filter.fold` rows of output from `row` on, for one panel. `kept` has its weights in registers,
 * or is NULL. */
QC_INLINE void
run_direct_row(const QcCpuDirectJob *job, const guint8 *panel, const Bytes *kept, gint64 channel,
               gint64 row, Filter filter, QcEpilogueKind kind)
{
  const int open = count_open(filter);
  const guint8 *rows[MAX_FOLDED_ROWS];
  Column column = {.rows = rows,
                   .offset =
                       (filter.size - (open + 1) * filter.stride - job->pad) * job->input_stride};
  Target target = {.data = job->output + row * job->output_row_stride + channel * INPUT_SIZE,
                   .rows = job->n_rows - row,
                   .size = MIN(job->channels - channel, 4 * LANES / filter.fold) * INPUT_SIZE};
  Sums sums[MAX_FILTER_SIZE][4] = {0};

  if (kind == QC_EPILOGUE_GATE)
    target.gate_channels =
        load_gate_channels(panel + job->panel_size - QC_PANEL_GATE_ROWS * 4 * VECTOR_SIZE, 4);
  UNROLLED
  for (int i = 0; i < (filter.fold - 1) * filter.stride + filter.size; i++)
    rows[i] = job->rows[row * filter.stride + i] + channel * INPUT_SIZE;

  for (gint64 x = -open; x < job->n_columns; x++) {
    /* Hides that the panel stays the same, or GCC would hoist all of it, and spill the sums. */
    __asm__ volatile("" : "+r"(panel));
    const Bytes *weights = kept ? kept : (const Bytes *)panel + QC_PANEL_HEADER_ROWS * 4;

    UNROLLED
    for (int i = 0; i < 4; i++)
      sums[open][i] = (Sums)load(panel + i * VECTOR_SIZE);
    UNROLLED
    for (int tap = filter.size - filter.stride; tap < filter.size; tap++) {
      add_column_or_padding(job, &column, weights, tap, filter, sums);
      column.offset += job->input_stride;
    }

    if (G_LIKELY(x >= 0)) {
      if (DEPTH == 1)
        store_window_as_floats(job, sums[0], &target, x, filter.fold);
      else
        store_window_as_quantized(job, sums[0], panel + 4 * VECTOR_SIZE, &target, x, filter.fold,
                                  kind);
    }
    UNROLLED
    for (int i = 0; i < 4 * open; i++)
      sums[i / 4][i % 4] = sums[i / 4 + 1][i % 4];
  }
  if (kind == QC_EPILOGUE_GATE)
    store_bytes(job, &target, job->n_columns - 1, filter.fold,
                apply_gate(&target.pending, job->gate, &target.gate_channels));
}

QC_INLINE void
run_direct_panel(const QcCpuDirectJob *shared, const guint8 *panel, gint64 channel, Filter filter)
{
  const QcCpuDirectJob job = *shared;
  Bytes weights[KEPT_WEIGHTS];
  const Bytes *kept =
      N_REGISTERS >= 32 && 4 * filter.size * count_groups(filter) == KEPT_WEIGHTS ? weights : NULL;

  UNROLLED
  for (int i = 0; i < KEPT_WEIGHTS; i++)
    weights[i] = load(panel + (QC_PANEL_HEADER_ROWS * 4 + i) * VECTOR_SIZE);
  for (gint64 row = 0; row < job.n_rows; row += filter.fold)
    if (DEPTH > 1 && job.gate)
      run_direct_row(&job, panel, NULL, channel, row, filter, QC_EPILOGUE_GATE);
    else if (DEPTH == 1 || job.saturation.kind == QC_SATURATE_PLAIN)
      run_direct_row(&job, panel, kept, channel, row, filter, QC_EPILOGUE_PLAIN);
    else if (job.saturation.kind == QC_SATURATE_SHIFTED)
      run_direct_row(&job, panel, kept, channel, row, filter, QC_EPILOGUE_SHIFTED);
    else
      run_direct_row(&job, panel, kept, channel, row, filter, QC_EPILOGUE_GENERAL);
}

#define FOR_EACH_FOLD(X, size, stride) X(size, stride, 1) X(size, stride, 2) X(size, stride, 4)
#define FOR_EACH_FILTER(X) \
  FOR_EACH_FOLD(X, 3, 1) FOR_EACH_FOLD(X, 3, 2) FOR_EACH_FOLD(X, 5, 1) FOR_EACH_FOLD(X, 5, 2)

#define DEFINE_DIRECT(size, stride, fold)                                                       \
  static void direct_##size##_##stride##_##fold(const QcCpuDirectJob *job, const guint8 *panel, \
                                                gint64 channel)                                 \
  {                                                                                             \
    if ((fold) <= BLOCKS)                                                                       \
      run_direct_panel(job, panel, channel, (Filter){size, stride, fold});                      \
  }
#define LIST_DIRECT(size, stride, fold) \
  [(size) == 5][(stride)-1][(fold) / 2] = direct_##size##_##stride##_##fold,

FOR_EACH_FILTER(DEFINE_DIRECT)

typedef void (*DirectFunction)(const QcCpuDirectJob *job, const guint8 *panel, gint64 channel);

static const DirectFunction direct_functions[2][2][3] = {FOR_EACH_FILTER(LIST_DIRECT)};

static void
direct_depthwise(const QcCpuDirectJob *job)
{
  const guint8 *panel = job->panels;

  for (gint64 channel = 0; channel < job->channels; channel += 4 * LANES) {
    int fold = qc_cpu_fold(job->channels - channel, 4 * LANES);
    direct_functions[job->size == 5][job->stride - 1][fold / 2](job, panel, channel);
    panel += job->panel_size;
  }
}
