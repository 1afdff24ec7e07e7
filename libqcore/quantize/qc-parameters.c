/* Weights and biases as integers. */
#include "base/qc-error.h"
#include "graph/qc-builder.h"
#include "quantize/qc-bias-correction.h"
#include "quantize/qc-given.h"
#include "quantize/qc-pairs.h"

#include <gio/gio.h>
#include <math.h>

/* For filters that are all zero, or nearly. */
#define LEAST_SCALE 0x1p-40f
#define SHRINKINGS 20
#define SHRINKING 0.03f

typedef struct {
  const QcNode *node;
  QcLayer layer;
  QcArray weights;
  QcPortConfig *weight_port, *bias_port;
  float input_scale; /* 0 where the input has no single one */
  double *bias;
  const QcValue *addend; /* the constant that stands for a MatMul's bias, or NULL */
} Layer;

/* The weights in runs that each belong to one output channel. */
static gint64
run_length(const Layer *self)
{
  return self->layer.inputs_first ? self->layer.taps
                                  : self->weights.shape.dims[1] * self->layer.taps;
}

static gsize
scale_of_run(const Layer *self, gint64 run)
{
  gint64 output = run, input, columns = self->weights.shape.dims[1];

  if (self->layer.inputs_first)
    qc_layer_get_channels(&self->layer, run / columns, run % columns, &output, &input);
  return output % self->weight_port->n_scales;
}

/* NULL if a weight is not finite. */
static QcRange *
measure_weights(const Layer *self)
{
  g_autofree QcRange *ranges = g_new0(QcRange, self->weight_port->n_scales);
  const float *weight = self->weights.data;
  gint64 length = run_length(self), n_runs = qc_shape_count(&self->weights.shape) / length;
  gboolean finite = TRUE;

  for (gint64 run = 0; run < n_runs; run++, weight += length) {
    QcRange *kept = &ranges[scale_of_run(self, run)], range = *kept;
    for (gint64 i = 0; i < length; i++) {
      range = (QcRange){MIN(weight[i], range.min), MAX(weight[i], range.max)};
      finite &= isfinite(weight[i]) != 0;
    }
    *kept = range;
  }
  return finite ? g_steal_pointer(&ranges) : NULL;
}

/* A bias may fill half of its integers; the rest is left to the sums, and to its correction. */
static float
least_scale_for_bias(const Layer *self, gsize scale)
{
  const QcPortConfig *port = self->bias_port;
  double room = (port && port->state == QC_PORT_STATE_ACTIVE ? port->grid.max : G_MAXINT32) / 2.0;
  double least = LEAST_SCALE;

  for (gint64 i = scale; self->input_scale > 0 && i < self->layer.n_outputs;
       i += self->weight_port->n_scales)
    least = MAX(least, fabs(self->bias[i]) / room / self->input_scale);
  return MIN(least, FLT_MAX);
}

static inline void
store(const QcArray *array, gint64 index, gint32 integer)
{
  if (array->dtype == QC_DTYPE_INT32)
    ((gint32 *)array->data)[index] = integer;
  else if (array->dtype == QC_DTYPE_INT16 || array->dtype == QC_DTYPE_UINT16)
    ((guint16 *)array->data)[index] = integer;
  else
    ((guint8 *)array->data)[index] = integer;
}

static inline gint32
to_integer(const QcGrid *grid, double ratio, gint32 zero_point)
{
  double integer =
      (grid->rounding == QC_ROUNDING_HALF_EVEN ? rint(ratio) : qc_round(ratio, grid->rounding)) +
      zero_point;

  return (gint32)CLAMP(integer, grid->min, grid->max);
}

static gint32
fetch(const QcArray *array, gint64 index)
{
  switch (array->dtype) {
  case QC_DTYPE_INT8:
    return ((const gint8 *)array->data)[index];
  case QC_DTYPE_UINT8:
    return ((const guint8 *)array->data)[index];
  case QC_DTYPE_INT16:
    return ((const gint16 *)array->data)[index];
  case QC_DTYPE_UINT16:
    return ((const guint16 *)array->data)[index];
  default:
    return ((const gint32 *)array->data)[index];
  }
}

double
qc_port_config_get_constant(const QcPortConfig *self, gint64 channel, gint64 index)
{
  QcArray stored = qc_tensor_array(self->constant);

  if (stored.dtype == QC_DTYPE_FLOAT32)
    return ((const float *)stored.data)[index];
  channel %= self->n_scales;
  return ((double)fetch(&stored, index) - self->zero_points[channel]) * self->scales[channel];
}

void
qc_port_config_set_constant(QcPortConfig *self, gint64 channel, gint64 index, double value)
{
  QcArray stored = qc_tensor_array(self->constant);

  if (stored.dtype == QC_DTYPE_FLOAT32) {
    ((float *)stored.data)[index] = value;
    return;
  }
  channel %= self->n_scales;
  store(&stored, index,
        to_integer(&self->grid, rint(value / self->scales[channel]), self->zero_points[channel]));
}

/* With few bits, clipping the largest weights of a channel costs less than a coarse scale for all.
 */
static void
shrink_scales(const Layer *self)
{
  const QcPortConfig *port = self->weight_port;
  const float *weights = self->weights.data;
  gint64 length = run_length(self), n_runs = qc_shape_count(&self->weights.shape) / length;
  g_autofree double *errors = g_new0(double, port->n_scales *SHRINKINGS);

  for (gint64 run = 0; run < n_runs; run++) {
    gsize index = scale_of_run(self, run);
    for (int trial = 0; trial < SHRINKINGS; trial++) {
      float scale = port->scales[index] * (1 - SHRINKING * trial), sum = 0;
      float low = scale * (port->grid.min - port->zero_points[index]),
            high = scale * (port->grid.max - port->zero_points[index]);
      for (gint64 i = run * length; i < (run + 1) * length; i++) {
        float lost = weights[i] - rintf(CLAMP(weights[i], low, high) / scale) * scale;
        sum += lost * lost;
      }
      errors[index * SHRINKINGS + trial] += sum;
    }
  }
  for (gsize index = 0; index < port->n_scales; index++) {
    int best = 0;
    for (int trial = 1; trial < SHRINKINGS; trial++)
      if (errors[index * SHRINKINGS + trial] < errors[index * SHRINKINGS + best])
        best = trial;
    port->scales[index] =
        MAX(port->scales[index] * (1 - SHRINKING * best), least_scale_for_bias(self, index));
  }
}

/* `lost` gets each weight less what its integer stands for. */
static void
store_weights(const Layer *self, float *lost)
{
  const QcPortConfig *port = self->weight_port;
  const QcGrid grid = port->grid;
  const QcArray integers = qc_tensor_array(port->constant);
  const float *weights = self->weights.data;
  gint64 length = run_length(self), n_runs = qc_shape_count(&self->weights.shape) / length;

  for (gint64 run = 0; run < n_runs; run++) {
    gsize index = scale_of_run(self, run);
    float scale = port->scales[index];
    gint32 zero_point = port->zero_points[index];
    for (gint64 i = run * length; i < (run + 1) * length; i++) {
      gint32 integer = to_integer(&grid, weights[i] / scale, zero_point);
      store(&integers, i, integer);
      lost[i] = weights[i] - (float)(integer - zero_point) * scale;
    }
  }
}

static gboolean
quantize_weights(Layer *self, const QcRecipe *recipe, GError **error)
{
  QcPortConfig *port = self->weight_port;
  int axis = port->grid.per_channel ? self->layer.scale_axis : -1;

  qc_port_config_reserve_scales(port, axis < 0 ? 1 : self->weights.shape.dims[axis], axis);
  g_autofree QcRange *ranges = measure_weights(self);
  if (!ranges)
    return qc_fail(error, QC_ERROR_INVALID_MODEL, "node '%s': its weights hold NaN or infinity",
                   self->node->name);
  for (gsize i = 0; i < port->n_scales; i++)
    qc_grid_fit(&port->grid, ranges[i], least_scale_for_bias(self, i), &port->scales[i],
                &port->zero_points[i]);

  if (qc_recipe_find_given(recipe, port))
    qc_port_config_take_scales(port, qc_recipe_find_given(recipe, port));
  else if (recipe->weight_bits && port->grid.bits < 7 && !port->grid.power_of_two)
    shrink_scales(self);
  else if (qc_port_config_limits_pairs(port))
    qc_pairs_widen_scales(port, &self->layer, self->weights.data);

  port->constant = qc_tensor_alloc(qc_grid_dtype(&port->grid), &self->weights.shape, error);
  g_autoptr(QcTensor) lost =
      port->constant ? qc_tensor_alloc(QC_DTYPE_FLOAT32, &self->weights.shape, error) : NULL;
  if (!lost)
    return FALSE;
  store_weights(self, qc_tensor_array(lost).data);
  port->state = QC_PORT_STATE_BAKED;
  if (recipe->bias_correction && (self->bias_port || self->addend))
    qc_correct_bias(recipe, self->node, &self->layer, qc_tensor_array(lost).data, self->bias);
  return TRUE;
}

/* An integer bias is in units of the sums, so it needs an integer input and weights. */
static gboolean
quantize_bias(const Layer *self, GError **error)
{
  QcPortConfig *port = self->bias_port;
  const QcPortConfig *weights = self->weight_port;
  gboolean integer = port->state == QC_PORT_STATE_ACTIVE && self->input_scale > 0;

  port->state = integer ? QC_PORT_STATE_BAKED : QC_PORT_STATE_FLOAT;
  port->constant = qc_tensor_alloc(integer ? QC_DTYPE_INT32 : QC_DTYPE_FLOAT32,
                                   &(QcShape){1, {self->layer.n_outputs}}, error);
  if (!port->constant)
    return FALSE;

  QcArray stored = qc_tensor_array(port->constant);
  if (integer)
    qc_port_config_reserve_scales(port, weights->axis < 0 ? 1 : self->layer.n_outputs,
                                  weights->axis < 0 ? -1 : 0);
  for (gint64 i = 0; i < self->layer.n_outputs; i++) {
    if (!integer) {
      ((float *)stored.data)[i] = self->bias[i];
      continue;
    }
    float scale = self->input_scale * weights->scales[i % weights->n_scales];
    port->scales[i % port->n_scales] = scale;
    port->zero_points[i % port->n_scales] = 0;
    store(&stored, i, to_integer(&port->grid, self->bias[i] / scale, 0));
  }
  return TRUE;
}

/* `self->bias` holds the correction alone. */
static QcTensor *
correct_addend(const Layer *self)
{
  QcTensor *corrected =
      qc_tensor_from(QC_DTYPE_FLOAT32, &self->addend->shape, qc_value_floats(self->addend));
  float *numbers = qc_tensor_array(corrected).data;

  for (gint64 i = 0; i < self->layer.n_outputs; i++)
    numbers[i] += (float)self->bias[i];
  return corrected;
}

static gboolean
quantize_layer(const QcGraph *graph, const QcNode *node, QcNodeScheme *scheme,
               const QcRecipe *recipe, GError **error)
{
  Layer self = {node, .weight_port = scheme->inputs[1],
                .bias_port = scheme->n_inputs > 2 ? scheme->inputs[2] : NULL};
  const QcPortConfig *input = qc_port_config_root(scheme->inputs[0]);
  QcTensor *stored_bias = qc_node_constant(node, 2);

  qc_layer_describe(node, &self.layer);
  g_autofree double *bias = g_new0(double, self.layer.n_outputs);
  for (gint64 i = 0; stored_bias && i < self.layer.n_outputs; i++) {
    bias[i] = ((const float *)qc_tensor_array(stored_bias).data)[i];
    if (!isfinite(bias[i]))
      return qc_fail(error, QC_ERROR_INVALID_MODEL, "node '%s': its bias holds NaN or infinity",
                     node->name);
  }
  self.bias = bias;
  self.weights = qc_tensor_array(qc_node_constant(node, 1));
  self.input_scale = input->n_scales == 1 ? input->scales[0] : 0;

  guint port;
  const QcNode *add = recipe->bias_correction ? qc_find_bias_add(graph, node, &port) : NULL;
  self.addend = add ? add->inputs[port] : NULL;
  if (!quantize_weights(&self, recipe, error))
    return FALSE;
  if (add)
    scheme->corrected_addend = correct_addend(&self);

  gboolean has_bias = self.bias_port && (stored_bias || recipe->bias_correction);
  return !has_bias || quantize_bias(&self, error);
}

gboolean
qc_scheme_quantize_constants(QcScheme *self, const QcRecipe *recipe, GError **error)
{
  for (guint i = 0; i < self->ports->len; i++) {
    QcPortConfig *port = self->ports->pdata[i];
    if (port->state != QC_PORT_STATE_ACTIVE)
      continue;
    if (g_cancellable_set_error_if_cancelled(g_cancellable_get_current(), error))
      return FALSE;
    if (port->role == QC_PORT_ROLE_WEIGHT &&
        !quantize_layer(self->graph, port->node, &self->nodes[port->node->id], recipe, error))
      return FALSE;
    if (port->role == QC_PORT_ROLE_BIAS)
      port->state = QC_PORT_STATE_FLOAT;
  }
  return TRUE;
}
