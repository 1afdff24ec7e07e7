/* Attention. An item is one block of queries of one head. A thread stages a head's keys and values
 * once, for all the blocks that it takes in a row. */
#include "cpu/qc-cpu-task.h"
#include "cpu/qc-cpu-transformer.h"

#define CACHE_LINE 64

typedef struct {
  QcAttentionKernels kernels;
  gint64 lanes, n_vectors, n_blocks; /* of one head's queries */
  gint64 key_pitch, value_pitch;
  gsize values_at, key_offsets_at, features_at, scores_at; /* in the scratch memory */
} Attention;

static QcCpuPlane
find_head(const QcView *view, gpointer const *bases, gint64 head)
{
  gint64 size = qc_dtype_size(view->dtype), n_heads = view->shape.dims[1];
  gint64 offset = head / n_heads * view->strides[0] + head % n_heads * view->strides[1];

  return (QcCpuPlane){(guint8 *)qc_view_data(view, bases) + offset * size, view->strides[2] * size,
                      view->strides[3] * size};
}

static void
run_item(const QcCpuTask *task, QcCpuWorker *worker, gint64 item)
{
  const Attention *self = task->state;
  const QcStep *step = task->step;
  gint64 index = item / self->n_blocks, block = item % self->n_blocks;
  const QcCpuHead head = {
      .step = step,
      .n_keys = step->inputs[1].shape.dims[2],
      .key_features = step->inputs[1].shape.dims[3],
      .value_features = step->inputs[2].shape.dims[3],
      .queries = find_head(&step->inputs[0], worker->bases, index),
      .keys = find_head(&step->inputs[1], worker->bases, index),
      .values = find_head(&step->inputs[2], worker->bases, index),
      .output = find_head(&step->outputs[0], worker->bases, index),
      .bias =
          step->n_inputs > 3 ? find_head(&step->inputs[3], worker->bases, index) : (QcCpuPlane){0},
      .staged_keys = worker->scratch,
      .staged_values = worker->scratch + self->values_at,
      .key_pitch = self->key_pitch,
      .value_pitch = self->value_pitch,
      .key_offsets = (gint32 *)(worker->scratch + self->key_offsets_at),
      .features = worker->scratch + self->features_at,
      .scores = worker->scratch + self->scores_at,
  };

  if (worker->scratch_holds != index)
    self->kernels.stage(&head);
  worker->scratch_holds = index;

  /* Blocks are as equal as they can be, since a narrow one is bound by its loads. */
  gint64 first = block * self->n_vectors / self->n_blocks * self->lanes;
  gint64 end = (block + 1) * self->n_vectors / self->n_blocks * self->lanes;
  self->kernels.attend(&head, first, MIN(end, step->inputs[0].shape.dims[2]) - first);
}

/* With an odd number of cache lines, a column of such rows uses all sets of the cache. */
static gint64
choose_pitch(gint64 size)
{
  return (qc_divide_up(size, CACHE_LINE) | 1) * CACHE_LINE;
}

static gsize
reserve(QcCpuTask *task, gint64 size)
{
  gsize start = task->scratch_size;

  task->scratch_size += qc_round_up(size, CACHE_LINE);
  return start;
}

gboolean
qc_cpu_prepare_attention(QcCpuTask *task, const QcCpuContext *context)
{
  const QcTransformerKernels *kernels = context->kernels->transformer;
  const QcStep *step = task->step;

  if (!kernels || step->kind != QC_STEP_ATTENTION)
    return TRUE;
  Attention *self = qc_cpu_heap_alloc(context->heap, 1, sizeof *self);
  if (!self)
    return FALSE;

  gboolean is_float = qc_cpu_input_type(step) == QC_CPU_FLOAT;
  const gint64 *queries = step->inputs[0].shape.dims, *values = step->inputs[2].shape.dims;
  gint64 n_keys = qc_round_up(values[2], QC_ATTENTION_TILE_ROWS);
  gint64 block_row = (gint64)kernels->block_vectors * kernels->lanes * QC_LANE_SIZE;

  self->kernels = kernels->attention[qc_cpu_input_type(step)];
  self->lanes = kernels->lanes;
  self->n_vectors = qc_divide_up(queries[2], kernels->lanes);
  self->n_blocks = qc_divide_up(self->n_vectors, kernels->block_vectors);
  /* Some instruction sets widen the keys' bytes to 16 bits. */
  self->key_pitch =
      qc_round_up(queries[3] * (is_float ? sizeof(float) : sizeof(gint16)), CACHE_LINE);
  self->value_pitch = choose_pitch(values[3] * QC_LANE_SIZE);

  reserve(task, n_keys * self->key_pitch);
  self->values_at = reserve(task, (is_float ? n_keys : n_keys / 2) * self->value_pitch);
  self->key_offsets_at = reserve(task, n_keys * QC_LANE_SIZE);
  self->features_at =
      reserve(task, qc_round_up(MAX(queries[3], values[3]), 2 * kernels->lanes) * block_row);
  self->scores_at = reserve(task, n_keys * block_row);

  task->name = self->kernels.name;
  task->run = run_item;
  task->state = self;
  task->n_items = queries[0] * queries[1] * self->n_blocks;
  return TRUE;
}
