/* Operators that make a tensor from sizes or attributes. Shape and Size have no `run`: inference
 * gives their elements as soon as the shapes are static. */
#include "graph/ops/qc-ops.h"

#include <math.h>

static QcTensor *
read_constant(const QcNode *node)
{
  const QcAttribute *value = node->attributes->len == 1 ? node->attributes->pdata[0] : NULL;

  if (!value || value->type == QC_ATTRIBUTE_STRING)
    return NULL;
  if (value->type == QC_ATTRIBUTE_TENSOR)
    return qc_tensor_ref(value->data);

  gboolean real = value->type == QC_ATTRIBUTE_FLOAT || value->type == QC_ATTRIBUTE_FLOATS;
  gboolean list = value->type == QC_ATTRIBUTE_INTS || value->type == QC_ATTRIBUTE_FLOATS;
  return qc_tensor_from(real ? QC_DTYPE_FLOAT32 : QC_DTYPE_INT64, &(QcShape){list, {value->count}},
                        value->data);
}

static gboolean
upgrade_constant(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  g_autoptr(QcTensor) tensor = read_constant(node);

  if (!tensor)
    return qc_unsupported(error, "it must have one value, made of numbers");
  qc_node_fix_output(node, 0, tensor);
  return TRUE;
}

static gboolean
infer_constant_of_shape(QcNode *node, GError **error)
{
  const QcAttribute *value = qc_node_get_attribute(node, "value", QC_ATTRIBUTE_TENSOR);
  QcInts sizes;

  if (value && qc_shape_count(qc_tensor_shape(value->data)) != 1)
    return qc_invalid(error, "its value must have one element");
  node->outputs[0]->dtype = value ? qc_tensor_get_dtype(value->data) : QC_DTYPE_FLOAT32;
  return qc_node_read_ints(node, 0, &sizes, error) &&
         qc_value_set_sizes(node->outputs[0], &sizes, error);
}

static gboolean
run_constant_of_shape(const QcNode *node, const QcArray *inputs, const QcArray *outputs,
                      GError **error)
{
  const QcAttribute *value = qc_node_get_attribute(node, "value", QC_ATTRIBUTE_TENSOR);

  qc_fill(outputs->data, value ? qc_tensor_array(value->data).data : &(float){0},
          qc_dtype_size(outputs->dtype), qc_shape_count(&outputs->shape));
  return TRUE;
}

static double
first_number(QcArray array)
{
  double number;

  qc_convert(&number, QC_DTYPE_FLOAT64, array.data, array.dtype, 1);
  return number;
}

static gboolean
infer_range(QcNode *node, GError **error)
{
  double numbers[3];

  node->outputs[0]->shape = qc_shape_dynamic(1);
  for (guint i = 0; i < 3; i++) {
    const QcTensor *tensor = qc_value_elements(node->inputs[i]);
    if (!qc_check_scalar(node, i, error) || !qc_check_dtype(node, i, node->inputs[0]->dtype, error))
      return FALSE;
    if (!tensor)
      return TRUE;
    numbers[i] = first_number(qc_tensor_array(tensor));
  }
  double count = ceil((numbers[1] - numbers[0]) / numbers[2]);
  if (numbers[2] == 0 || !(count <= QC_MAX_SIZE))
    return qc_invalid(error, "the range is endless or too long");
  node->outputs[0]->shape.dims[0] = MAX(count, 0);
  return TRUE;
}

static gboolean
run_range(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  double start = first_number(inputs[0]), step = first_number(inputs[2]);

  for (gint64 i = 0; i < outputs->shape.dims[0]; i++)
    qc_convert(qc_array_at(outputs, i), outputs->dtype, &(double){start + i * step},
               QC_DTYPE_FLOAT64, 1);
  return TRUE;
}

static int
read_bound(const QcNode *node, const char *name, int fallback, int rank)
{
  gint64 given = qc_node_get_int(node, name, fallback);

  return CLAMP(given < 0 ? given + rank : given, 0, rank);
}

static gboolean
infer_shape(QcNode *node, GError **error)
{
  const QcValue *input = node->inputs[0];
  QcValue *output = node->outputs[0];
  int rank = input->shape.rank;
  gint64 sizes[QC_MAX_RANK];

  output->shape = qc_shape_dynamic(1);
  if (rank < 0)
    return TRUE;

  int start = read_bound(node, "start", 0, rank), end = read_bound(node, "end", rank, rank);
  for (int axis = start; axis < end; axis++)
    sizes[axis - start] = qc_value_size(input, axis);
  output->shape.dims[0] = MAX(end - start, 0);
  if (qc_size_of_axes(&input->shape, start, end) < 0)
    output->partial = qc_tensor_from(QC_DTYPE_INT64, &output->shape, sizes);
  else
    output->known = qc_tensor_from(QC_DTYPE_INT64, &output->shape, sizes);
  return TRUE;
}

static gboolean
infer_size(QcNode *node, GError **error)
{
  gint64 count = qc_shape_count(&node->inputs[0]->shape);

  node->outputs[0]->shape.rank = 0;
  if (count >= 0)
    node->outputs[0]->known = qc_tensor_from(QC_DTYPE_INT64, &node->outputs[0]->shape, &count);
  return TRUE;
}

const QcOp qc_generate_ops[] = {
    {"Constant", .upgrade = upgrade_constant},
    {"ConstantOfShape", QC_OP_GENERIC, infer_constant_of_shape, run_constant_of_shape,
     QC_INPUTS(1, 1), .any_rank = TRUE},
    {"Range", QC_OP_GENERIC, infer_range, run_range, QC_INPUTS(3, 3), .any_rank = TRUE},
    {"Shape", .infer = infer_shape, QC_INPUTS(1, 1), .dtype = QC_DTYPE_INT64, .any_rank = TRUE},
    {"Size", .infer = infer_size, QC_INPUTS(1, 1), .dtype = QC_DTYPE_INT64, .any_rank = TRUE},
    {0},
};
