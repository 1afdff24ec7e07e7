/* Packs each panel as for a direct convolution, and then has a kernel transform it. */
#include "cpu/drivers/qc-winograd.h"

#include <string.h>

/* For each lane of channels, one lane for each tap. */
static void
list_weights(const QcWinogradLayer *layer, gint64 inputs, gint32 *indices)
{
  const int depth = layer->conv.kernels->depth;

  for (gint64 first = 0; first < inputs; first += depth)
    for (int tap = 0; tap < QC_WINOGRAD_TAPS; tap++)
      for (gint64 channel = first; channel < first + depth; channel++)
        *indices++ = MIN(channel * QC_WINOGRAD_TAPS + tap, inputs * QC_WINOGRAD_TAPS);
}

static void
transform_panel(const QcWinogradLayer *layer, const guint8 *direct, gint64 width, guint8 *panel)
{
  gint64 row_size = width * QC_LANE_SIZE, before = QC_PANEL_HEADER_ROWS * row_size;
  gint64 header_size = qc_cpu_conv_packed_size(&layer->conv, width, 0);
  const guint8 *gate_rows = direct + before + QC_WINOGRAD_TAPS * layer->n_lanes * row_size;

  memcpy(panel, direct, before);
  memcpy(panel + before, gate_rows, header_size - before);
  layer->transforms->transform_weights(
      &(QcWinogradWeights){direct + before, layer->n_lanes, row_size, panel + header_size});
}

static gboolean
pack(gconstpointer state, guint8 *panels)
{
  const QcWinogradLayer *layer = state;
  const QcCpuConv *conv = &layer->conv;
  const gint64 *dims = qc_tensor_shape(conv->step->conv.weights)->dims;
  gint64 filter_lanes = QC_WINOGRAD_TAPS * layer->n_lanes;
  g_autofree gint32 *indices = g_try_new(gint32, filter_lanes * conv->kernels->depth);
  g_autofree guint8 *direct = g_try_malloc0(
      qc_cpu_conv_packed_size(conv, conv->panel_vectors * conv->kernels->lanes, filter_lanes));
  const QcCpuWeightOrder order = {.indices = indices, .filter_lanes = filter_lanes};

  if (!indices || !direct)
    return FALSE;
  list_weights(layer, dims[1], indices);
  for (gint64 first = 0, width; first < dims[0]; first += width) {
    width = qc_cpu_conv_panel_width(conv, dims[0] - first);
    if (width > dims[0] - first)
      memset(direct, 0, qc_cpu_conv_packed_size(conv, width, filter_lanes));
    if (!qc_cpu_conv_pack(conv, &order, first, MIN(width, dims[0] - first), direct))
      return FALSE;
    transform_panel(layer, direct, width, panels + qc_winograd_packed_size(layer, first));
  }
  return TRUE;
}

const guint8 *
qc_winograd_get_weights(const QcWinogradLayer *layer, const QcCpuContext *context)
{
  const QcStep *step = layer->conv.step;
  const QcCpuPacking packing = {
      .pack = pack,
      .kernels = layer->transforms,
      .size = qc_winograd_packed_size(layer, step->outputs[0].shape.dims[3]),
      .choices = {layer->conv.panel_vectors},
      .state = layer,
  };

  return qc_cpu_weights_get(context->weights, step, &packing, context->heap);
}
