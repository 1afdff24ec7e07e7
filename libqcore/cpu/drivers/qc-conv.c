#include "cpu/drivers/qc-conv.h"

#include <string.h>

static gint64
filter_size(const QcConvStep *conv)
{
  return qc_shape_product(qc_tensor_shape(conv->weights), 1, 4);
}

static int
count_terms(const QcConvStep *conv, const QcConvKernels *kernels, gint64 channels)
{
  const gint8 *weights = qc_tensor_array(conv->weights).data;
  gint64 size = filter_size(conv);
  int low = -1, high = 1;

  if (!conv->weight_zero_points && kernels->min_weight <= G_MININT8)
    return 1;
  for (gint64 channel = 0; channel < channels; channel++) {
    int zero_point = conv->weight_zero_points ? conv->weight_zero_points[channel] : 0;
    for (gint64 i = channel * size; i < (channel + 1) * size; i++) {
      low = MIN(low, weights[i] - zero_point);
      high = MAX(high, weights[i] - zero_point);
    }
  }
  return MAX(qc_divide_up(-low, -kernels->min_weight), qc_divide_up(high, kernels->max_weight));
}

static double
bound_results(const QcConvStep *conv, gint64 channels)
{
  const gint32 *bias = qc_tensor_array(conv->bias).data;
  double products = 255. * 255. * (double)filter_size(conv), largest = 0;

  for (gint64 channel = 0; channel < channels; channel++) {
    double sum = MIN(fabs((double)bias[channel]) + products, 0x1p31);
    if (isnan(conv->multipliers[channel]))
      return NAN;
    largest = MAX(largest, sum * fabsf(conv->multipliers[channel]));
  }
  return largest;
}

static QcCpuGateTable
split_into_bytes(const guint16 *entries)
{
  QcCpuGateTable table;

  for (int i = 0; i < QC_GATE_SIZE; i++) {
    table.entries[i] = entries[i];
    table.low_bytes[i] = entries[i] & 0xff;
    table.high_bytes[i] = entries[i] >> 8;
  }
  return table;
}

static QcCpuEpilogue
choose_epilogue(const QcStep *step)
{
  const QcConvStep *conv = &step->conv;

  if (step->outputs[0].dtype == QC_DTYPE_FLOAT32)
    return (QcCpuEpilogue){QC_EPILOGUE_FLOAT, .clamp = conv->clamp,
                           .residual_clamp = conv->residual.clamp};

  QcCpuEpilogue epilogue = {
      .saturation =
          qc_cpu_saturation(&conv->saturation, bound_results(conv, step->outputs[0].shape.dims[3])),
      .adder = qc_cpu_adder(&conv->residual),
  };
  gboolean adds = step->n_inputs > 1 && !conv->table;
  if (conv->gate) {
    epilogue.kind = QC_EPILOGUE_GATE;
    epilogue.gate = (QcCpuGate){.starts = split_into_bytes(conv->gate->starts),
                                .rises = split_into_bytes(conv->gate->rises),
                                .needs_bounds = epilogue.saturation.kind == QC_SATURATE_GENERAL,
                                .min = conv->saturation.min,
                                .max = conv->saturation.max};
    return epilogue;
  }
  if (epilogue.saturation.kind == QC_SATURATE_GENERAL ||
      (adds && epilogue.adder.saturation.kind == QC_SATURATE_GENERAL))
    epilogue.kind = QC_EPILOGUE_GENERAL;
  else if (adds)
    epilogue.kind = QC_EPILOGUE_ADD;
  else
    epilogue.kind =
        epilogue.saturation.kind == QC_SATURATE_PLAIN ? QC_EPILOGUE_PLAIN : QC_EPILOGUE_SHIFTED;
  return epilogue;
}

/* `is_first` marks the weights of even input channels. */
static QC_MULTIVERSION(int, find_largest_pair,
                       (const gint8 *filter, const gint8 *is_first, gint64 size, gint64 taps),
                       (filter, is_first, size, taps))
{
  gint16 largest = 0;

  for (gint64 i = 0; i < size - taps; i++) {
    gint16 sum = (filter[i] + filter[i + taps]) & is_first[i];
    largest = MAX(largest, MAX(sum, (gint16)-sum));
  }
  return largest;
}

/* Half a lane holds one tap of an even input channel, and of the next. With an odd number of
 * channels, as in a first layer, pairs would span taps, and gain little. */
static gboolean
pairs_fit(const QcConvStep *conv, int max_sum)
{
  QcArray weights = qc_tensor_array(conv->weights);
  const gint64 size = filter_size(conv), taps = size / weights.shape.dims[1];

  if (conv->weight_zero_points || weights.shape.dims[1] % 2 != 0)
    return FALSE;

  g_autofree gint8 *is_first = g_try_malloc0(size);
  for (gint64 i = 0; is_first && i < size; i += 2 * taps)
    memset(is_first + i, -1, taps);
  for (gint64 i = 0; is_first && i < weights.shape.dims[0]; i++)
    if (find_largest_pair((const gint8 *)weights.data + i * size, is_first, size, taps) > max_sum)
      return FALSE;
  return is_first != NULL;
}

const QcConvKernels *
qc_cpu_choose_gemm(const QcStep *step, const QcCpuKernels *kernels)
{
  const QcConvKernels *faster = kernels->faster_gemm;
  QcCpuType type = qc_cpu_input_type(step);

  if (faster && type == QC_CPU_UINT8 &&
      (!faster->max_pair_sum || pairs_fit(&step->conv, faster->max_pair_sum)))
    return faster;
  return kernels->conv[type];
}

gboolean
qc_cpu_conv_init(QcCpuConv *self, const QcStep *step, const QcCpuKernels *kernels)
{
  return qc_cpu_conv_init_for(self, step, kernels, kernels->conv[qc_cpu_input_type(step)]);
}

gboolean
qc_cpu_conv_init_for(QcCpuConv *self, const QcStep *step, const QcCpuKernels *kernels,
                     const QcConvKernels *conv)
{
  if (!conv || filter_size(&step->conv) >= G_MAXINT32)
    return FALSE;
  *self = (QcCpuConv){.step = step,
                      .kernels = conv,
                      .panel_vectors = conv->panel_vectors,
                      .terms = 1,
                      .epilogue = choose_epilogue(step),
                      .table = kernels->maps[QC_MAP_TABLE],
                      .add = kernels->maps[conv->depth == 1 ? QC_MAP_ADD_F32 : QC_MAP_ADD_U8]};
  if (conv->depth > 1) {
    guint8 zero = step->conv.input_zero_point - conv->input_shift;
    self->padding = (gint32)(zero * (conv->depth == 4 ? 0x01010101U : 0x00010001U));
    self->terms = count_terms(&step->conv, conv, step->outputs[0].shape.dims[3]);
  }
  return TRUE;
}

static gint64
count_panels(const QcCpuConv *self)
{
  gint64 groups = self->step->conv.groups, channels = self->step->outputs[0].shape.dims[3] / groups;

  return groups * qc_divide_up(channels, self->panel_vectors * self->kernels->lanes);
}

/* Narrow panels come first, since every band reads all of the weights again. */
gint64
qc_cpu_conv_share_out(QcCpuConv *self, gint64 bands, guint threads)
{
  if (threads > 1 && bands * count_panels(self) < 2 * threads)
    self->panel_vectors = MIN(self->panel_vectors, QC_CPU_NARROW_PANEL);
  return MAX(bands, qc_divide_up(threads, count_panels(self)));
}

QcCpuConvImages
qc_cpu_conv_images(const QcStep *step, gpointer const *bases)
{
  return (QcCpuConvImages){
      qc_cpu_image(&step->inputs[0], bases),
      step->n_inputs > 1 ? qc_cpu_image(&step->inputs[1], bases) : (QcCpuImage){0},
      qc_cpu_image(&step->outputs[0], bases),
  };
}

static QcCpuPlane
find_plane(const QcCpuImage *image, gint64 pixel, gint64 channel)
{
  if (!image->data)
    return (QcCpuPlane){0};
  return (QcCpuPlane){image->data + pixel * image->pixel_size + channel * image->element_size,
                      image->pixel_size, image->element_size};
}

/* A second pass, while the results are in the first-level cache, leaves the registers to the table
 * and fills every vector. */
void
qc_cpu_conv_finish(const QcCpuConv *self, const QcCpuConvImages *images, gint64 pixel,
                   gint64 n_pixels, gint64 channel, gint64 channels)
{
  const QcConvStep *conv = &self->step->conv;
  QcCpuPlane results = find_plane(&images->output, pixel, channel);
  QcCpuPlane residual = find_plane(&images->residual, pixel, channel);
  QcCpuMap map = {n_pixels, channels, results, results, results};
  gint64 size = channels * images->output.element_size;

  if (results.row_stride == size && (!residual.data || residual.row_stride == size)) {
    map.columns *= map.rows;
    map.rows = 1;
  }
  if (conv->table)
    self->table.run(&map, &(QcTableStep){conv->table, 1});
  map.b = residual;
  if (residual.data)
    self->add.run(&map, &conv->residual);
}

void
qc_cpu_conv_run(const QcCpuConv *self, void (*kernel)(const QcCpuBlock *block), QcCpuBlock *block,
                const QcCpuConvImages *images, gint64 pixel, gint64 channel)
{
  const QcConvStep *conv = &self->step->conv;
  gboolean has_table = conv->table && self->epilogue.kind != QC_EPILOGUE_FLOAT;
  gboolean needs_second_pass = has_table || (conv->gate && images->residual.data);

  block->panel_vectors = self->panel_vectors;
  block->epilogue = &self->epilogue;
  block->output = find_plane(&images->output, pixel, channel).data;
  block->output_stride = images->output.pixel_size;
  block->residual = needs_second_pass ? NULL : find_plane(&images->residual, pixel, channel).data;
  block->residual_stride = images->residual.pixel_size;
  kernel(block);
  if (needs_second_pass)
    qc_cpu_conv_finish(self, images, pixel, block->n_pixels, channel, block->channels);
}
