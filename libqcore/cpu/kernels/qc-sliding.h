/* Depthwise 3x3 and 5x5 filters over codes, without scratch memory. The kernel slides along a row:
 * it zips each input column into lanes once, and adds it to every output whose window holds it.
 * Zipping and packing undo each other's order, so nothing is moved between blocks.
 *
 * Included by qc-conv.h. */
#pragma once

#define MAX_SLIDING_SIZE 5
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

QC_INLINE void
load_column(const guint8 *const *rows, gint64 offset, Filter filter, Bytes column[MAX_SLIDING_SIZE])
{
  UNROLLED
  for (int tap = 0; tap < filter.size; tap++) {
    const guint8 *parts[4];
    UNROLLED
    for (int i = 0; i < filter.fold; i++)
      parts[i] = rows[i * filter.stride + tap] + offset;
    column[tap] = shift_input(load_parts(parts, filter.fold));
  }
}

/* One quarter of the channels, with the rows of one group in each lane. */
QC_INLINE Bytes
zip_column(const Bytes column[MAX_SLIDING_SIZE], Filter filter, int group, int quarter)
{
  Bytes x[4] = {0};

  UNROLLED
  for (int i = 0; i < DEPTH; i++)
    x[i * 4 / DEPTH] = column[MIN(group * DEPTH + i, filter.size - 1)];
  return (Bytes)zip_shorts(zip_bytes(x[0], x[1], quarter / 2), zip_bytes(x[2], x[3], quarter / 2),
                           quarter % 2);
}

/* `tap` is the column's place in the oldest window. */
QC_INLINE void
add_column(const Bytes column[MAX_SLIDING_SIZE], const Bytes *weights, int tap, Filter filter,
           Sums sums[MAX_SLIDING_SIZE][4])
{
  UNROLLED
  for (int quarter = 0; quarter < 4; quarter++) {
    UNROLLED
    for (int group = 0; group < count_groups(filter); group++) {
      Bytes x = zip_column(column, filter, group, quarter);
      UNROLLED
      for (int window = 0; window <= tap / filter.stride; window++) {
        int step = group * filter.size + tap - window * filter.stride;
        sums[window][quarter] = dot(sums[window][quarter], x, weights[4 * step + quarter]);
      }
    }
  }
}

QC_INLINE Bytes
finish_window(const Sums sums[4], const guint8 *multipliers, const QcCpuRounding *rounding,
              QcRoundingKind kind)
{
  Floats x[4];

  UNROLLED
  for (int i = 0; i < 4; i++)
    x[i] = to_floats((Ints)sums[i]) * (Floats)load(multipliers + i * VECTOR_SIZE);
  return pack_codes(x, rounding, kind);
}

/* `filter.fold` rows of output from `row` on, for one panel. `kept` has its weights in registers,
 * or is NULL. */
QC_INLINE void
slide_along(const QcCpuSliding *job, const guint8 *panel, const Bytes *kept, gint64 channel,
            gint64 row, Filter filter, QcRoundingKind kind)
{
  const int open = count_open(filter), part = VECTOR_SIZE / filter.fold;
  const gint64 channels = MIN(job->channels - channel, part), rows_left = job->n_rows - row;
  guint8 *output = job->output + row * job->output_row_stride + channel;
  const guint8 *rows[3 * 2 + MAX_SLIDING_SIZE];
  Sums sums[MAX_SLIDING_SIZE][4] = {0};
  gint64 offset = (filter.size - (open + 1) * filter.stride - job->pad) * job->input_stride;

  UNROLLED
  for (int i = 0; i < (filter.fold - 1) * filter.stride + filter.size; i++)
    rows[i] = job->rows[row * filter.stride + i] + channel;

  for (gint64 x = -open; x < job->n_columns; x++) {
    /* Hides that the panel stays the same, or GCC would hoist all of it, and spill the sums. */
    __asm__ volatile("" : "+r"(panel));
    const Bytes *weights = kept ? kept : (const Bytes *)panel + QC_PANEL_HEADER_ROWS * 4;

    UNROLLED
    for (int i = 0; i < 4; i++)
      sums[open][i] = (Sums)load(panel + i * VECTOR_SIZE);
    UNROLLED
    for (int tap = filter.size - filter.stride; tap < filter.size;
         tap++, offset += job->input_stride) {
      Bytes column[MAX_SLIDING_SIZE];
      UNROLLED
      for (int i = 0; i < filter.size; i++)
        column[i] = shift_input((Bytes)splat_int(job->padding));
      if (G_LIKELY((guint64)offset < (guint64)job->input_row_size))
        load_column(rows, offset, filter, column);
      add_column(column, weights, tap, filter, sums);
    }

    if (G_LIKELY(x >= 0)) {
      Bytes codes = finish_window(sums[0], panel + 4 * VECTOR_SIZE, &job->rounding, kind);
      store_folded(output, job->output_row_stride, filter.fold, codes, rows_left, channels);
      output += job->output_stride;
    }
    UNROLLED
    for (int i = 0; i < 4 * open; i++)
      sums[i / 4][i % 4] = sums[i / 4 + 1][i % 4];
  }
}

QC_INLINE void
slide_panel(const QcCpuSliding *shared, const guint8 *panel, gint64 channel, Filter filter)
{
  const QcCpuSliding job = *shared;
  Bytes weights[KEPT_WEIGHTS];
  const Bytes *kept =
      N_REGISTERS >= 32 && 4 * filter.size * count_groups(filter) == KEPT_WEIGHTS ? weights : NULL;

  UNROLLED
  for (int i = 0; i < KEPT_WEIGHTS; i++)
    weights[i] = load(panel + (QC_PANEL_HEADER_ROWS * 4 + i) * VECTOR_SIZE);
  for (gint64 row = 0; row < job.n_rows; row += filter.fold)
    if (job.rounding.kind == QC_ROUND_PLAIN)
      slide_along(&job, panel, kept, channel, row, filter, QC_ROUND_PLAIN);
    else if (job.rounding.kind == QC_ROUND_SHIFTED)
      slide_along(&job, panel, kept, channel, row, filter, QC_ROUND_SHIFTED);
    else
      slide_along(&job, panel, kept, channel, row, filter, QC_ROUND_GENERAL);
}

#define FOR_EACH_FOLD(X, size, stride) X(size, stride, 1) X(size, stride, 2) X(size, stride, 4)
#define FOR_EACH_FILTER(X) \
  FOR_EACH_FOLD(X, 3, 1) FOR_EACH_FOLD(X, 3, 2) FOR_EACH_FOLD(X, 5, 1) FOR_EACH_FOLD(X, 5, 2)

#define DEFINE_SLIDE(size, stride, fold)                                                     \
  static void slide_##size##_##stride##_##fold(const QcCpuSliding *job, const guint8 *panel, \
                                               gint64 channel)                               \
  {                                                                                          \
    if (DEPTH > 1 && (fold) <= BLOCKS)                                                       \
      slide_panel(job, panel, channel, (Filter){size, stride, fold});                        \
  }
#define LIST_SLIDE(size, stride, fold) \
  [(size) == 5][(stride)-1][(fold) / 2] = slide_##size##_##stride##_##fold,

FOR_EACH_FILTER(DEFINE_SLIDE)

typedef void (*SlideFunction)(const QcCpuSliding *job, const guint8 *panel, gint64 channel);

static const SlideFunction slide_functions[2][2][3] = {FOR_EACH_FILTER(LIST_SLIDE)};

static void
slide(const QcCpuSliding *job)
{
  const guint8 *panel = job->panels;

  for (gint64 channel = 0; channel < job->channels; channel += VECTOR_SIZE) {
    int fold = qc_cpu_fold(job->channels - channel, VECTOR_SIZE);
    slide_functions[job->size == 5][job->stride - 1][fold / 2](job, panel, channel);
    panel += job->panel_size;
  }
}
