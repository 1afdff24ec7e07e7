/* Operators that keep the elements in their order. */
#include "graph/ops/qc-ops.h"

/* A product of sizes: a number, times some dynamic sizes. */
typedef struct {
  gint64 number;
  QcInts symbols;
} Product;

static Product
multiply_axes(const QcValue *value, int first, int end, int skipped)
{
  Product product = {.number = 1};

  for (int axis = first; axis < end; axis++) {
    gint64 size = axis == skipped ? 1 : qc_value_size(value, axis);
    if (size < 0)
      product.symbols.items[product.symbols.count++] = size;
    else if (__builtin_mul_overflow(product.number, size, &product.number))
      product.number = G_MAXINT64;
  }
  return product;
}

/* Takes the divisor's dynamic sizes out of `product`. FALSE when one is not there. */
static gboolean
cancel_symbols(Product *product, const Product *divisor)
{
  QcInts *symbols = &product->symbols;

  for (int i = 0; i < divisor->symbols.count; i++) {
    int place = 0;
    while (place < symbols->count && symbols->items[place] != divisor->symbols.items[i])
      place++;
    if (place == symbols->count)
      return FALSE;
    symbols->items[place] = symbols->items[--symbols->count];
  }
  return TRUE;
}

static gint64
multiply_nonzero(const QcShape *shape)
{
  QcShape positive = *shape;

  for (int axis = 0; axis < shape->rank; axis++)
    positive.dims[axis] = MAX(shape->dims[axis], 1);
  return qc_shape_count(&positive);
}

static gint64
as_size(Product product)
{
  if (product.symbols.count == 0)
    return product.number;
  return product.symbols.count == 1 && product.number == 1 ? product.symbols.items[0] : QC_UNKNOWN;
}

/* Works out the size at `open`, unless that is -1. FALSE when the elements cannot fill the shape.
 */
static gboolean
balance(const QcValue *input, QcValue *output, int open)
{
  Product total = multiply_axes(input, 0, input->shape.rank, -1);
  Product given = multiply_axes(output, 0, output->shape.rank, open);

  if (!cancel_symbols(&total, &given))
    return TRUE;
  /* An empty tensor keeps its other sizes, as when a detector has found no boxes. */
  if (open >= 0 && total.number == 0 && given.number == 0) {
    total.number = multiply_nonzero(&input->shape);
    given.number = multiply_nonzero(&output->shape);
  }
  if (open < 0)
    return total.symbols.count > 0 || total.number == given.number;
  if (given.number == 0 || total.number % given.number != 0)
    return total.symbols.count > 0;
  total.number /= given.number;
  qc_value_set_size(output, open, as_size(total));
  return TRUE;
}

static gboolean
infer_reshape(QcNode *node, GError **error)
{
  const QcValue *input = node->inputs[0];
  QcValue *output = node->outputs[0];
  gboolean zero_copies = !qc_node_get_int(node, "allowzero", 0);
  int open = -1, n_unknown = 0, unknown = -1;
  QcInts sizes;

  if (!qc_node_read_ints(node, 1, &sizes, error))
    return FALSE;
  for (int axis = 0; axis < sizes.count; axis++) {
    gint64 *size = &sizes.items[axis];
    if (*size == QC_UNKNOWN) {
      n_unknown++;
      unknown = axis;
    } else if (*size == -1 && open < 0) {
      open = axis;
      *size = QC_UNKNOWN;
    } else if (*size == 0 && zero_copies) {
      if (input->shape.rank >= 0 && axis >= input->shape.rank)
        return qc_invalid(error, "'%s' has no axis %d to copy the size of", input->name, axis);
      *size = input->shape.rank < 0 ? QC_UNKNOWN : qc_value_size(input, axis);
    }
  }
  if (!qc_value_set_sizes(output, &sizes, error))
    return FALSE;
  if (input->shape.rank < 0 || sizes.count < 0 ||
      balance(input, output, open < 0 && n_unknown == 1 ? unknown : open))
    return TRUE;

  g_autofree char *from = qc_shape_to_string(&input->shape);
  g_autofree char *to = qc_shape_to_string(&output->shape);
  return qc_invalid(error, "'%s' (%s) cannot take the shape %s", input->name, from, to);
}

static gboolean
infer_flatten(QcNode *node, GError **error)
{
  const QcValue *input = node->inputs[0];
  QcValue *output = node->outputs[0];
  int rank = input->shape.rank, axis = rank;

  output->shape = qc_shape_dynamic(2);
  if (rank < 0)
    return TRUE;
  if (qc_node_get_int(node, "axis", 1) != rank && !qc_node_read_axis(node, 1, &axis, error))
    return FALSE;
  qc_value_set_size(output, 0, as_size(multiply_axes(input, 0, axis, -1)));
  qc_value_set_size(output, 1, as_size(multiply_axes(input, axis, rank, -1)));
  return TRUE;
}

static gboolean
infer_squeeze(QcNode *node, GError **error)
{
  const QcValue *input = node->inputs[0];
  QcInts axes, sizes = {0};

  if (!qc_node_read_axes(node, 1, input->shape.rank, &axes, error))
    return FALSE;
  if (!axes.known || (axes.count == 0 && !qc_shape_is_static(&input->shape)))
    return TRUE;
  for (int axis = 0; axis < input->shape.rank; axis++) {
    gint64 size = qc_value_size(input, axis);
    if (axes.count == 0 ? size != 1 : !qc_ints_contain(&axes, axis))
      sizes.items[sizes.count++] = size;
    else if (!qc_sizes_agree(size, 1))
      return qc_invalid(error, "axis %d of '%s' does not have size 1", axis, input->name);
  }
  return qc_value_set_sizes(node->outputs[0], &sizes, error);
}

static gboolean
infer_unsqueeze(QcNode *node, GError **error)
{
  const QcValue *input = node->inputs[0];
  QcInts axes, sizes;

  if (!qc_node_input(node, 1))
    return qc_invalid(error, "its axes are missing");
  if (!qc_node_read_ints(node, 1, &axes, error))
    return FALSE;
  if (!axes.known)
    return TRUE;
  sizes = (QcInts){.count = input->shape.rank + axes.count};
  if (sizes.count <= QC_MAX_RANK && !qc_node_read_axes(node, 1, sizes.count, &axes, error))
    return FALSE;
  for (int axis = 0, next = 0; sizes.count <= QC_MAX_RANK && axis < sizes.count; axis++)
    sizes.items[axis] = qc_ints_contain(&axes, axis) ? 1 : qc_value_size(input, next++);
  return qc_value_set_sizes(node->outputs[0], &sizes, error);
}

static gboolean
infer_identity(QcNode *node, GError **error)
{
  node->outputs[0]->shape = node->inputs[0]->shape;
  memcpy(node->outputs[0]->symbols, node->inputs[0]->symbols, sizeof node->inputs[0]->symbols);
  return TRUE;
}

static gboolean
run_copy(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  qc_convert(outputs->data, inputs->dtype, inputs->data, inputs->dtype,
             qc_shape_count(&outputs->shape));
  return TRUE;
}

static int
count_ones(const QcShape *shape, int end)
{
  int count = 0;

  for (int axis = 0; axis < end; axis++)
    count += shape->dims[axis] == 1;
  return count;
}

/* An axis survives where it has the same size and as many elements ahead of it. Those of size 1
 * could be anywhere, and are paired in order. */
static QcAxisLink
link_reshape(const QcNode *node, guint input, int axis)
{
  const QcValue *from = node->inputs[0], *to = node->outputs[0];

  for (int place = 0; input == 0 && place < to->shape.rank; place++) {
    if (qc_value_size(from, axis) != qc_value_size(to, place))
      continue;
    Product ahead = multiply_axes(from, 0, axis, -1), other = multiply_axes(to, 0, place, -1);
    if (from->shape.dims[axis] == 1
            ? count_ones(&from->shape, axis) == count_ones(&to->shape, place)
            : ahead.number == other.number && cancel_symbols(&ahead, &other) &&
                  ahead.symbols.count == 0)
      return (QcAxisLink){place, FALSE};
  }
  return QC_NO_LINK;
}

static gboolean
upgrade_axes(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  qc_node_move_ints_to_input(graph, node, "axes", 1);
  return TRUE;
}

static gboolean
upgrade_dropout(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  const QcValue *mask = qc_node_output(node, 1);
  const QcTensor *training = qc_value_elements(qc_node_input(node, 2));
  gboolean inference = !qc_node_input(node, 2);

  if (training && qc_shape_count(qc_tensor_shape(training)) == 1)
    inference = *(const guint8 *)qc_tensor_array(training).data == 0;
  if (mask && (mask->consumers->len > 0 || qc_graph_is_output(graph, mask)))
    return qc_unsupported(error, "its mask is used; export the model for inference");
  if (!inference)
    return qc_unsupported(error, "it is in training mode; export the model for inference");
  qc_node_set_output(node, 1, NULL);
  node->n_outputs = 1;
  qc_node_trim_inputs(node, 1);
  qc_node_become(node, "Identity");
  return TRUE;
}

#define RESHAPE(name, infer) name, QC_OP_RESHAPE, infer, run_copy, .link = link_reshape

const QcOp qc_reshape_ops[] = {
    {"Dropout", QC_INPUTS(1, 3), .extra_outputs = 1, .upgrade = upgrade_dropout},
    {RESHAPE("Flatten", infer_flatten), QC_INPUTS(1, 1), .any_rank = TRUE},
    {RESHAPE("Identity", infer_identity), QC_INPUTS(1, 1)},
    {RESHAPE("Reshape", infer_reshape), QC_INPUTS(2, 2), .any_rank = TRUE, .size_input = 1},
    {RESHAPE("Squeeze", infer_squeeze), QC_INPUTS(1, 2), .upgrade = upgrade_axes},
    {RESHAPE("Unsqueeze", infer_unsqueeze), QC_INPUTS(1, 2), .upgrade = upgrade_axes},
    {0},
};
