#include "quantize/qc-qdq.h"

#include "graph/qc-edit.h"

static QcValue *
add_numbers(QcGraph *graph, const char *stem, const char *role, QcDType dtype, const QcShape *shape,
            gconstpointer data)
{
  g_autoptr(QcTensor) tensor = qc_tensor_from(dtype, shape, data);

  return qc_graph_derive_constant(graph, stem, role, tensor);
}

static QcValue *
add_scalar(QcGraph *graph, const char *stem, const char *role, float value)
{
  return add_numbers(graph, stem, role, QC_DTYPE_FLOAT32, &(QcShape){0}, &value);
}

QcQdqConstants
qc_qdq_add_constants(QcGraph *graph, const QcPortConfig *config, const char *stem)
{
  QcShape shape = {config->axis >= 0, {config->n_scales}};
  QcQdqConstants constants = {
      add_numbers(graph, stem, "scale", QC_DTYPE_FLOAT32, &shape, config->scales), NULL};

  if (config->role == QC_PORT_ROLE_BIAS)
    return constants;

  QcDType dtype = qc_grid_dtype(&config->grid);
  gsize size = qc_dtype_size(dtype);
  g_autofree guint8 *narrow = g_malloc_n(config->n_scales, size);
  for (gsize i = 0; i < config->n_scales; i++)
    memcpy(narrow + i * size, &config->zero_points[i], size);
  constants.zero_point = add_numbers(graph, stem, "zero_point", dtype, &shape, narrow);
  return constants;
}

QcRange
qc_port_config_get_reach(const QcPortConfig *config)
{
  return (QcRange){(float)(config->grid.min - config->zero_points[0]) * config->scales[0],
                   (float)(config->grid.max - config->zero_points[0]) * config->scales[0]};
}

static QcValue *
convert(QcGraph *graph, const char *op, const char *role, const QcPortConfig *config,
        QcQdqConstants constants, QcValue *input, const char *stem)
{
  QcNode *node = qc_graph_derive_node(graph, op, stem, role, input, constants.scale);

  if (constants.zero_point)
    qc_node_set_input(node, 2, constants.zero_point);
  if (config->axis >= 0)
    qc_node_set_int(node, "axis", config->axis);
  return node->outputs[0];
}

QcValue *
qc_qdq_dequantize(QcGraph *graph, const QcPortConfig *config, QcQdqConstants constants,
                  QcValue *codes, const char *stem)
{
  return convert(graph, "DequantizeLinear", "dequantized", config, constants, codes, stem);
}

static QcValue *
apply(QcGraph *graph, const char *op, const char *stem, QcValue *first, QcValue *second)
{
  return qc_graph_derive_node(graph, op, stem, "rounding", first, second)->outputs[0];
}

static QcValue *
clip(QcGraph *graph, const char *stem, QcValue *value, QcRange range)
{
  QcNode *node = qc_graph_derive_node(graph, "Clip", stem, "clipped", value,
                                      add_scalar(graph, stem, "min", range.min));

  qc_node_set_input(node, 2, add_scalar(graph, stem, "max", range.max));
  return node->outputs[0];
}

static QcValue *
round_by_rule(QcGraph *graph, const char *stem, QcValue *value, QcRounding rule)
{
  if (rule == QC_ROUNDING_HALF_EVEN || rule == QC_ROUNDING_UP)
    return apply(graph, rule == QC_ROUNDING_UP ? "Ceil" : "Round", stem, value, NULL);

  gboolean on_magnitude = rule != QC_ROUNDING_HALF_UP && rule != QC_ROUNDING_HALF_DOWN;
  gboolean ties_down = rule == QC_ROUNDING_HALF_DOWN || rule == QC_ROUNDING_HALF_TOWARDS_ZERO;
  QcValue *result = on_magnitude ? apply(graph, "Abs", stem, value, NULL) : value;
  result =
      apply(graph, "Add", stem, result, add_scalar(graph, stem, "half", ties_down ? -0.5f : 0.5f));
  result = apply(graph, ties_down ? "Ceil" : "Floor", stem, result, NULL);
  return on_magnitude ? apply(graph, "Mul", stem, result, apply(graph, "Sign", stem, value, NULL))
                      : result;
}

/* What QuantizeLinear cannot express is spelt out in float nodes. */
static QcValue *
simulate(QcGraph *graph, const QcPortConfig *config, QcValue *real, const char *stem)
{
  QcShape shape = {config->axis < 0 ? 0 : config->value->shape.rank - config->axis,
                   {config->n_scales, 1, 1, 1, 1, 1, 1, 1}};
  g_autofree float *offsets = g_new(float, config->n_scales);

  for (gsize i = 0; i < config->n_scales; i++)
    offsets[i] = (float)config->zero_points[i];
  QcValue *value =
      apply(graph, "Div", stem, real,
            add_numbers(graph, stem, "step", QC_DTYPE_FLOAT32, &shape, config->scales));
  value = round_by_rule(graph, stem, value, config->grid.rounding);
  value = apply(graph, "Add", stem, value,
                add_numbers(graph, stem, "offset", QC_DTYPE_FLOAT32, &shape, offsets));
  value = clip(graph, stem, value, (QcRange){config->grid.min, config->grid.max});

  QcNode *cast = qc_graph_derive_node(graph, "Cast", stem, "quantized", value, NULL);
  qc_node_set_int(cast, "to", qc_grid_dtype(&config->grid));
  return cast->outputs[0];
}

/* Whether the integer type's own saturation, with what is known already, keeps to the grid. */
static gboolean
needs_clip(const QcPortConfig *config, QcRange bounds)
{
  QcRange reach = qc_port_config_get_reach(config);
  int levels = 1 << 8 * qc_dtype_size(qc_grid_dtype(&config->grid));
  int lowest = config->grid.min < 0 ? -levels / 2 : 0;

  return (config->grid.min > lowest && bounds.min < reach.min) ||
         (config->grid.max < lowest + levels - 1 && bounds.max > reach.max);
}

QcValue *
qc_qdq_quantize(QcGraph *graph, const QcPortConfig *config, QcQdqConstants constants, QcValue *real,
                QcRange bounds, const char *stem)
{
  /* ONNX Runtime fuses a QuantizeLinear with an axis into kernels that then refuse it. */
  if (config->grid.rounding != QC_ROUNDING_HALF_EVEN || config->axis >= 0)
    return simulate(graph, config, real, stem);
  if (needs_clip(config, bounds))
    real = clip(graph, stem, real, qc_port_config_get_reach(config));
  return convert(graph, "QuantizeLinear", "quantized", config, constants, real, stem);
}

QcValue *
qc_qdq_insert(QcGraph *graph, const QcPortConfig *config, QcQdqConstants constants, QcValue *value,
              QcRange bounds)
{
  g_autoptr(GPtrArray) readers = g_ptr_array_copy(value->consumers, NULL, NULL);
  QcValue *codes = qc_qdq_quantize(graph, config, constants, value, bounds, value->name);
  QcValue *result = qc_qdq_dequantize(graph, config, constants, codes, value->name);

  for (guint i = 0; i < readers->len; i++) {
    QcNode *reader = readers->pdata[i];
    for (guint index = 0; index < reader->n_inputs; index++)
      if (reader->inputs[index] == value)
        qc_node_set_input(reader, index, result);
  }
  return result;
}
