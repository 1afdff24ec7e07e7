/* Weights and biases as integers. */
#include "base/qc-error.h"
#include "quantize/qc-correction.h"
#include "quantize/qc-given.h"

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
} Baker;

/* The weights in runs that each belong to one output channel. */
static gint64
run_length(const Baker *baker)
{
  return baker->layer.inputs_first ? baker->layer.taps
                                   : baker->weights.shape.dims[1] * baker->layer.taps;
}

static gsize
scale_of_run(const Baker *baker, gint64 run)
{
  gint64 output = run, input, columns = baker->weights.shape.dims[1];

  if (baker->layer.inputs_first)
    qc_layer_get_channels(&baker->layer, run / columns, run % columns, &output, &input);
  return output % baker->weight_port->n_scales;
}

/* NULL if a weight is not finite. */
static QcRange *
measure_weights(const Baker *baker)
{
  g_autofree QcRange *ranges = g_new0(QcRange, baker->weight_port->n_scales);
  const float *weight = baker->weights.data;
  gint64 length = run_length(baker), n_runs = qc_shape_count(&baker->weights.shape) / length;
  gboolean finite = TRUE;

  for (gint64 run = 0; run < n_runs; run++, weight += length) {
    QcRange *kept = &ranges[scale_of_run(baker, run)], range = *kept;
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
least_scale_for_bias(const Baker *baker, gsize scale)
{
  const QcPortConfig *port = baker->bias_port;
  double room = (port && port->state == QC_PORT_STATE_ACTIVE ? port->grid.max : G_MAXINT32) / 2.0;
  double least = LEAST_SCALE;

  for (gint64 i = scale; baker->input_scale > 0 && i < baker->layer.n_outputs;
       i += baker->weight_port->n_scales)
    least = MAX(least, fabs(baker->bias[i]) / room / baker->input_scale);
  return MIN(least, FLT_MAX);
}

static inline void
store(const QcArray *array, gint64 index, gint32 code)
{
  if (array->dtype == QC_DTYPE_INT32)
    ((gint32 *)array->data)[index] = code;
  else if (array->dtype == QC_DTYPE_INT16 || array->dtype == QC_DTYPE_UINT16)
    ((guint16 *)array->data)[index] = code;
  else
    ((guint8 *)array->data)[index] = code;
}

static inline gint32
to_code(const QcGrid *grid, double steps, gint32 zero_point)
{
  double code =
      (grid->rounding == QC_ROUNDING_HALF_EVEN ? rint(steps) : qc_round(steps, grid->rounding)) +
      zero_point;

  return (gint32)CLAMP(code, grid->min, grid->max);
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
qc_port_config_get_baked(const QcPortConfig *self, gint64 channel, gint64 index)
{
  QcArray baked = qc_tensor_array(self->baked);

  if (baked.dtype == QC_DTYPE_FLOAT32)
    return ((const float *)baked.data)[index];
  channel %= self->n_scales;
  return ((double)fetch(&baked, index) - self->zero_points[channel]) * self->scales[channel];
}

void
qc_port_config_set_baked(QcPortConfig *self, gint64 channel, gint64 index, double value)
{
  QcArray baked = qc_tensor_array(self->baked);

  if (baked.dtype == QC_DTYPE_FLOAT32) {
    ((float *)baked.data)[index] = value;
    return;
  }
  channel %= self->n_scales;
  store(&baked, index,
        to_code(&self->grid, rint(value / self->scales[channel]), self->zero_points[channel]));
}

/* With few bits, clipping the largest weights of a channel costs less than coarse steps for all. */
static void
shrink_scales(const Baker *baker)
{
  const QcPortConfig *port = baker->weight_port;
  const float *weights = baker->weights.data;
  gint64 length = run_length(baker), n_runs = qc_shape_count(&baker->weights.shape) / length;
  g_autofree double *errors = g_new0(double, port->n_scales *SHRINKINGS);

  for (gint64 run = 0; run < n_runs; run++) {
    gsize index = scale_of_run(baker, run);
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
        MAX(port->scales[index] * (1 - SHRINKING * best), least_scale_for_bias(baker, index));
  }
}

/* `lost` gets each weight less what its integer stands for. */
static void
round_weights(const Baker *baker, float *lost)
{
  const QcPortConfig *port = baker->weight_port;
  const QcGrid grid = port->grid;
  const QcArray codes = qc_tensor_array(port->baked);
  const float *weights = baker->weights.data;
  gint64 length = run_length(baker), n_runs = qc_shape_count(&baker->weights.shape) / length;

  for (gint64 run = 0; run < n_runs; run++) {
    gsize index = scale_of_run(baker, run);
    float scale = port->scales[index];
    gint32 zero_point = port->zero_points[index];
    for (gint64 i = run * length; i < (run + 1) * length; i++) {
      gint32 code = to_code(&grid, weights[i] / scale, zero_point);
      store(&codes, i, code);
      lost[i] = weights[i] - (float)(code - zero_point) * scale;
    }
  }
}

static gboolean
bake_weights(Baker *baker, const QcRecipe *recipe, GError **error)
{
  QcPortConfig *port = baker->weight_port;
  int axis = port->grid.per_channel ? baker->layer.scale_axis : -1;

  qc_port_config_reserve_scales(port, axis < 0 ? 1 : baker->weights.shape.dims[axis], axis);
  g_autofree QcRange *ranges = measure_weights(baker);
  if (!ranges)
    return qc_fail(error, QC_ERROR_INVALID_MODEL, "node '%s': its weights hold NaN or infinity",
                   baker->node->name);
  for (gsize i = 0; i < port->n_scales; i++)
    qc_grid_fit(&port->grid, ranges[i], least_scale_for_bias(baker, i), &port->scales[i],
                &port->zero_points[i]);

  if (qc_recipe_find_given(recipe, port))
    qc_port_config_take_scales(port, qc_recipe_find_given(recipe, port));
  else if (recipe->weight_bits && port->grid.bits < 7 && !port->grid.power_of_two)
    shrink_scales(baker);

  port->baked = qc_tensor_alloc(qc_grid_dtype(&port->grid), &baker->weights.shape, error);
  g_autoptr(QcTensor) lost =
      port->baked ? qc_tensor_alloc(QC_DTYPE_FLOAT32, &baker->weights.shape, error) : NULL;
  if (!lost)
    return FALSE;
  round_weights(baker, qc_tensor_array(lost).data);
  port->state = QC_PORT_STATE_BAKED;
  if (recipe->bias_correction && baker->bias_port)
    qc_correct_bias(recipe, baker->node, &baker->layer, qc_tensor_array(lost).data, baker->bias);
  return TRUE;
}

/* An integer bias is in units of the sums, so it needs an integer input and weights. */
static gboolean
bake_bias(const Baker *baker, GError **error)
{
  QcPortConfig *port = baker->bias_port;
  const QcPortConfig *weights = baker->weight_port;
  gboolean integer = port->state == QC_PORT_STATE_ACTIVE && baker->input_scale > 0;

  port->state = integer ? QC_PORT_STATE_BAKED : QC_PORT_STATE_FLOAT;
  port->baked = qc_tensor_alloc(integer ? QC_DTYPE_INT32 : QC_DTYPE_FLOAT32,
                                &(QcShape){1, {baker->layer.n_outputs}}, error);
  if (!port->baked)
    return FALSE;

  QcArray baked = qc_tensor_array(port->baked);
  if (integer)
    qc_port_config_reserve_scales(port, weights->axis < 0 ? 1 : baker->layer.n_outputs,
                                  weights->axis < 0 ? -1 : 0);
  for (gint64 i = 0; i < baker->layer.n_outputs; i++) {
    if (!integer) {
      ((float *)baked.data)[i] = baker->bias[i];
      continue;
    }
    float scale = baker->input_scale * weights->scales[i % weights->n_scales];
    port->scales[i % port->n_scales] = scale;
    port->zero_points[i % port->n_scales] = 0;
    store(&baked, i, to_code(&port->grid, baker->bias[i] / scale, 0));
  }
  return TRUE;
}

static gboolean
bake_layer(const QcNode *node, const QcNodeScheme *scheme, const QcRecipe *recipe, GError **error)
{
  Baker baker = {node, .weight_port = scheme->inputs[1],
                 .bias_port = scheme->n_inputs > 2 ? scheme->inputs[2] : NULL};
  const QcPortConfig *input = qc_port_config_root(scheme->inputs[0]);
  QcTensor *stored_bias = qc_node_constant(node, 2);

  qc_layer_describe(node, &baker.layer);
  g_autofree double *bias = g_new0(double, baker.layer.n_outputs);
  for (gint64 i = 0; stored_bias && i < baker.layer.n_outputs; i++) {
    bias[i] = ((const float *)qc_tensor_array(stored_bias).data)[i];
    if (!isfinite(bias[i]))
      return qc_fail(error, QC_ERROR_INVALID_MODEL, "node '%s': its bias holds NaN or infinity",
                     node->name);
  }
  baker.bias = bias;
  baker.weights = qc_tensor_array(qc_node_constant(node, 1));
  baker.input_scale = input->n_scales == 1 ? input->scales[0] : 0;

  gboolean has_bias = baker.bias_port && (stored_bias || recipe->bias_correction);
  return bake_weights(&baker, recipe, error) && (!has_bias || bake_bias(&baker, error));
}

gboolean
qc_scheme_bake(QcScheme *self, const QcRecipe *recipe, GError **error)
{
  for (guint i = 0; i < self->ports->len; i++) {
    QcPortConfig *port = self->ports->pdata[i];
    if (port->state != QC_PORT_STATE_ACTIVE)
      continue;
    if (g_cancellable_set_error_if_cancelled(g_cancellable_get_current(), error))
      return FALSE;
    if (port->role == QC_PORT_ROLE_WEIGHT &&
        !bake_layer(port->node, &self->nodes[port->node->id], recipe, error))
      return FALSE;
    if (port->role == QC_PORT_ROLE_BIAS)
      port->state = QC_PORT_STATE_FLOAT;
  }
  return TRUE;
}
