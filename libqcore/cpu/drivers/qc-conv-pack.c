/* Packs weights into panels, one output channel at a time. */
#include "cpu/drivers/qc-conv.h"

#include <string.h>

typedef struct {
  const QcCpuConv *conv;
  const QcCpuWeightOrder *order;
  gconstpointer weights;
  const guint8 *biases;
  gint64 size;       /* of a filter */
  gint64 n_elements; /* in the lanes of one term */
  gboolean in_order; /* the lanes hold the weights as they are stored */
  gint16 *rest;      /* for each element, what is left for later terms */
  guint8 *lanes;     /* of one term */
} Packer;

gint64
qc_cpu_conv_packed_size(const QcCpuConv *self, gint64 channels, gint64 filter_lanes)
{
  int gate_rows = self->step->conv.gate ? QC_PANEL_GATE_ROWS : 0;

  return qc_round_up(channels, self->kernels->lanes) * QC_LANE_SIZE *
         (QC_PANEL_HEADER_ROWS + filter_lanes * self->terms + gate_rows);
}

/* `column` is the channel's place in the first row of weights, and `index` its number in the panel.
 */
static void
scatter(const Packer *self, const guint8 *lanes, guint8 *column, gint64 index, gint64 pitch)
{
  const gint64 count = self->order->filter_lanes;

  if (self->conv->kernels->joined_lanes == 2)
    for (gint64 i = 0; i < count; i += 2)
      memcpy(column + index * QC_LANE_SIZE + i * pitch, lanes + i * QC_LANE_SIZE, 2 * QC_LANE_SIZE);
  else
    for (gint64 i = 0; i < count; i++)
      memcpy(column + i * pitch, lanes + i * QC_LANE_SIZE, QC_LANE_SIZE);
}

static void
pack_floats(const Packer *self, gint64 channel, guint8 *column, gint64 pitch)
{
  const float *filter = (const float *)self->weights + channel * self->size;
  const gint32 *indices = self->order->indices;

  memcpy(column, self->biases + channel * QC_LANE_SIZE, QC_LANE_SIZE);
  column += QC_PANEL_HEADER_ROWS * pitch;
  for (gint64 i = 0, n = self->n_elements; i < n; i++)
    memcpy(column + i * pitch, &filter[indices[i]], QC_LANE_SIZE);
}

static void
gather_integers(const Packer *self, const gint8 *restrict filter, int zero_point)
{
  const gint32 *indices = self->order->indices;
  gint16 *restrict rest = self->rest;
  gint64 size = self->size, n_elements = self->n_elements;

  if (self->in_order) {
    for (gint64 i = 0; i < size; i++)
      rest[i] = filter[i] - zero_point;
    return;
  }
  for (gint64 i = 0; i < n_elements; i++)
    rest[i] = indices[i] < size ? filter[indices[i]] - zero_point : 0;
}

/* Moves as much of `rest` as fits into `lanes`, and returns the sum of what it moved. */
static guint32
take_term(const Packer *self)
{
  const QcConvKernels *kernels = self->conv->kernels;
  const gint16 low = kernels->min_weight, high = kernels->max_weight;
  const gboolean as_bytes = kernels->depth == 4;
  gint16 *restrict rest = self->rest;
  gpointer restrict lanes = self->lanes;
  guint32 sum = 0;

  for (gint64 i = 0, n = self->n_elements; i < n; i++) {
    gint16 term = MIN(MAX(rest[i], low), high);
    if (as_bytes)
      ((gint8 *)lanes)[i] = term;
    else
      ((gint16 *)lanes)[i] = term;
    rest[i] -= term;
    sum += term;
  }
  return sum;
}

static guint32
add_up(const gint8 *filter, gint64 size)
{
  guint32 sum = 0;

  for (gint64 i = 0; i < size; i++)
    sum += filter[i];
  return sum;
}

/* The usual case: weights with no zero point, which need no splitting. Returns the lanes. */
static const guint8 *
take_whole(const Packer *self, const gint8 *filter)
{
  const gint32 *indices = self->order->indices;
  const gint64 size = self->size, n_elements = self->n_elements;
  const gboolean as_bytes = self->conv->kernels->depth == 4;
  gint8 *restrict bytes = (gint8 *)self->lanes;
  gint16 *restrict shorts = (gint16 *)self->lanes;

  if (self->in_order && as_bytes && n_elements == size)
    return (const guint8 *)filter;
  if (self->in_order && !as_bytes) {
    for (gint64 i = 0; i < size; i++)
      shorts[i] = (gint16)filter[i];
    return self->lanes;
  }

  const gint8 *restrict ending_in_zero = memcpy(self->rest, filter, size);
  if (as_bytes)
    for (gint64 i = 0; i < n_elements; i += 4)
      for (int j = 0; j < 4; j++)
        bytes[i + j] = ending_in_zero[indices[i + j]];
  else
    for (gint64 i = 0; i < n_elements; i += 2)
      for (int j = 0; j < 2; j++)
        shorts[i + j] = (gint16)ending_in_zero[indices[i + j]];
  return self->lanes;
}

/* The input's zero point goes into the bias. Sums wrap, and come out right in the end. */
static void
pack_integers(const Packer *self, gint64 channel, guint8 *panel, gint64 index, gint64 pitch)
{
  guint8 *column = panel + index * QC_LANE_SIZE;
  const QcConvStep *conv = &self->conv->step->conv;
  gint64 filter_lanes = self->order->filter_lanes;
  guint32 zero_point = conv->input_zero_point - self->conv->kernels->input_shift, bias;
  const gint8 *filter = (const gint8 *)self->weights + channel * self->size;
  guint8 *rows = column + QC_PANEL_HEADER_ROWS * pitch;

  memcpy(&bias, self->biases + channel * QC_LANE_SIZE, QC_LANE_SIZE);
  if (self->conv->terms == 1 && !conv->weight_zero_points) {
    scatter(self, take_whole(self, filter), rows, index, pitch);
    bias -= zero_point ? zero_point * add_up(filter, self->size) : 0;
  } else {
    gather_integers(self, filter, conv->weight_zero_points ? conv->weight_zero_points[channel] : 0);
    for (int term = 0; term < self->conv->terms; term++) {
      bias -= zero_point * take_term(self);
      scatter(self, self->lanes, rows + term * filter_lanes * pitch, index, pitch);
    }
  }
  memcpy(column, &bias, QC_LANE_SIZE);
  memcpy(column + pitch, &conv->multipliers[channel], QC_LANE_SIZE);
  if (conv->gate) {
    rows += self->conv->terms * filter_lanes * pitch;
    memcpy(rows, &conv->gate_channels[channel].span, QC_LANE_SIZE);
    memcpy(rows + pitch, &conv->gate_channels[channel].offset, QC_LANE_SIZE);
    memcpy(rows + 2 * pitch, &conv->gate_channels[channel].gain, QC_LANE_SIZE);
  }
}

static gboolean
is_in_order(const Packer *self)
{
  for (gint64 i = 0; i < self->n_elements; i++)
    if (self->order->indices[i] != MIN(i, self->size))
      return FALSE;
  return TRUE;
}

gboolean
qc_cpu_conv_pack(const QcCpuConv *self, const QcCpuWeightOrder *order, gint64 first,
                 gint64 channels, guint8 *panels)
{
  const QcConvStep *conv = &self->step->conv;
  Packer packer = {
      .conv = self,
      .order = order,
      .weights = qc_tensor_array(conv->weights).data,
      .biases = qc_tensor_array(conv->bias).data,
      .size = qc_shape_product(qc_tensor_shape(conv->weights), 1, 4),
      .n_elements = order->filter_lanes * self->kernels->depth,
  };

  g_autofree gint16 *scratch = g_try_new0(gint16, 2 * packer.n_elements);
  if (!scratch)
    return FALSE;
  packer.rest = scratch;
  packer.lanes = (guint8 *)(packer.rest + packer.n_elements);
  packer.in_order = is_in_order(&packer);

  for (gint64 done = 0; done < channels;) {
    gint64 width = qc_cpu_conv_panel_width(self, channels - done);
    for (gint64 i = 0; i < MIN(width, channels - done); i++) {
      gint64 channel = order->channels ? order->channels[done + i] : first + done + i;
      if (self->kernels->depth == 1)
        pack_floats(&packer, channel, panels + i * QC_LANE_SIZE, width * QC_LANE_SIZE);
      else
        pack_integers(&packer, channel, panels, i, width * QC_LANE_SIZE);
    }
    panels += qc_cpu_conv_packed_size(self, width, order->filter_lanes);
    done += width;
  }
  return TRUE;
}
