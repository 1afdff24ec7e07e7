#include "recover/qc-patches.h"

#include "base/qc-error.h"

#define PLACES_PER_WEIGHT 64
#define LEAST_PLACES 3000
#define MOST_PLACES 24000
#define MOST_VALUES 24000000

typedef struct {
  const QcPatching *patching;
  QcWindow window;
  QcMatrix patches;
} Gathering;

QcPatching
qc_patching_plan(const QcNode *node, const QcNode *sized, guint n_samples)
{
  QcPatching patching = {.node = node, .sized = sized};
  const QcLayer *layer = &patching.layer;

  qc_layer_describe(sized, &patching.layer);
  gint64 height = layer->n_inputs * layer->taps;
  gint64 wanted = CLAMP(PLACES_PER_WEIGHT * height / layer->groups, LEAST_PLACES, MOST_PLACES);
  gint64 allowed = MIN(wanted, MOST_VALUES / MAX(height, layer->n_outputs)) / n_samples;
  patching.per_sample =
      CLAMP(allowed, 1, qc_shape_count(&sized->outputs[0]->shape) / layer->n_outputs);
  return patching;
}

/* The places are divided into equal intervals, and a hash of the sample picks one in each. */
static gint64
choose_place(const Gathering *gathering, guint sample, gint64 index, gint64 n_places)
{
  gint64 count = gathering->patching->per_sample;
  guint32 jitter = (guint32)(sample * count + index + 1) * 2654435761u;

  if (count >= n_places)
    return index % n_places;
  double position = (double)index + jitter * 0x1p-32;
  return (gint64)(position * (double)n_places / (double)count) % n_places;
}

static void
gather_rows(const Gathering *gathering, guint sample, QcArray input)
{
  gint64 depth = gathering->patches.rows, count = gathering->patching->per_sample;

  for (gint64 i = 0; i < count; i++) {
    const float *row =
        (const float *)input.data +
        depth * choose_place(gathering, sample, i, qc_shape_count(&input.shape) / depth);
    for (gint64 channel = 0; channel < depth; channel++)
      *qc_matrix_at(gathering->patches, channel, sample * count + i) = row[channel];
  }
}

static void
gather_windows(const Gathering *gathering, guint sample, QcArray input)
{
  const QcWindow *window = &gathering->window;
  gint64 size[2] = {input.shape.rank == 4 ? input.shape.dims[2] : 1,
                    input.shape.dims[input.shape.rank - 1]},
         places[2];
  gint64 count = gathering->patching->per_sample, taps = gathering->patching->layer.taps,
         plane = size[0] * size[1];
  g_autofree gint64 *offsets = g_new0(gint64, taps * count);

  for (int axis = 0; axis < 2; axis++) {
    gint64 slack = size[axis] + window->pad_begin[axis] + window->pad_end[axis] -
                   (gint64)(window->kernel[axis] - 1) * window->dilation[axis] - 1;
    places[axis] = MAX(slack, 0) / window->stride[axis] + 1;
  }
  for (gint64 i = 0; i < count; i++) {
    gint64 place = choose_place(gathering, sample, i, input.shape.dims[0] * places[0] * places[1]);
    gint64 start = place / (places[0] * places[1]) * input.shape.dims[1] * plane;
    for (gint64 tap = 0; tap < taps; tap++) {
      gint64 y = place / places[1] % places[0] * window->stride[0] - window->pad_begin[0] +
                 tap / window->kernel[1] * window->dilation[0];
      gint64 x = place % places[1] * window->stride[1] - window->pad_begin[1] +
                 tap % window->kernel[1] * window->dilation[1];
      gboolean is_padding = y < 0 || y >= size[0] || x < 0 || x >= size[1];
      offsets[tap * count + i] = is_padding ? -1 : start + y * size[1] + x;
    }
  }

  for (gint64 row = 0; row < gathering->patches.rows; row++) {
    const float *channel = (const float *)input.data + row / taps * plane;
    const gint64 *offset = offsets + row % taps * count;
    float *patch = qc_matrix_at(gathering->patches, row, sample * count);
    for (gint64 i = 0; i < count; i++)
      patch[i] = offset[i] < 0 ? 0 : channel[offset[i]];
  }
}

typedef struct {
  const Gathering *layers;
  guint count;
} Batch;

static void
gather_batch(guint sample, GPtrArray *outputs, gpointer data)
{
  const Batch *batch = data;

  for (guint i = 0; i < batch->count; i++) {
    const Gathering *layer = &batch->layers[i];
    if (layer->patching->sized->op->kind == QC_OP_CONV)
      gather_windows(layer, sample, qc_tensor_array(outputs->pdata[i]));
    else
      gather_rows(layer, sample, qc_tensor_array(outputs->pdata[i]));
  }
}

GPtrArray *
qc_patches_gather(const QcPatching *layers, guint count, QcFront *front, GError **error)
{
  g_autoptr(GPtrArray) matrices = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GPtrArray) inputs = g_ptr_array_new();
  g_autofree Gathering *gatherings = g_new0(Gathering, count);

  for (guint i = 0; i < count; i++) {
    const QcNode *node = layers[i].sized;
    QcValue *input = qc_graph_find_node_input(front->cut->graph, node->name, error);
    if (!input)
      return NULL;
    g_ptr_array_add(inputs, input);

    gint64 rows = layers[i].layer.n_inputs * layers[i].layer.taps;
    gint64 columns = layers[i].per_sample * front->samples.end;
    float *patches = g_try_malloc_n(rows * columns, sizeof(float));
    if (!patches) {
      g_set_error(error, QC_ERROR, QC_ERROR_LIMIT, "no memory for the inputs of node '%s'",
                  node->name);
      return NULL;
    }
    g_ptr_array_add(matrices, patches);
    gatherings[i].patching = &layers[i];
    gatherings[i].patches = qc_matrix_dense(patches, rows, columns);
    if (node->op->kind == QC_OP_CONV)
      qc_node_get_window(node, &gatherings[i].window);
  }

  Batch batch = {.layers = gatherings, .count = count};
  if (!qc_front_advance(front, inputs, 0, NULL, gather_batch, &batch, error))
    return NULL;
  return g_steal_pointer(&matrices);
}
