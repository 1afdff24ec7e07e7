/* Sequences of tensors, which PyTorch writes for lists in loops. To the passes, a sequence is a
 * value of its items' type and of unknown rank, so it always lies in the interpreted tail. There it
 * is packed into one tensor: each item is a QcShape and then its elements, padded to 8 bytes. */
#include "graph/ops/qc-ops.h"

#include <math.h>

#define MAX_ITEMS (1 << 20)

static gint64
count_bytes(const QcArray *item)
{
  return qc_shape_count(&item->shape) * (gint64)qc_dtype_size(item->dtype);
}

static gint64
packed_size(const QcArray *item)
{
  return (gint64)sizeof(QcShape) + (count_bytes(item) + 7) / 8 * 8;
}

/* A file can hand any tensor to a sequence operator, so nothing in one is trusted. */
static gboolean
read_item(char *bytes, gint64 available, QcArray *item)
{
  if (available < (gint64)sizeof(QcShape))
    return FALSE;
  memcpy(&item->shape, bytes, sizeof(QcShape));
  item->data = bytes + sizeof(QcShape);
  return item->shape.rank >= 0 && item->shape.rank <= QC_MAX_RANK &&
         qc_value_check_size(&(QcValue){.name = "", .shape = item->shape}, NULL) &&
         qc_shape_is_static(&item->shape) && packed_size(item) <= available;
}

/* A list of QcArray, which point into the sequence. */
static GArray *
unpack(const QcTensor *sequence, GError **error)
{
  g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(QcArray));
  QcArray whole = qc_tensor_array(sequence), item = {.dtype = whole.dtype};

  for (gint64 done = 0; done < count_bytes(&whole); done += packed_size(&item)) {
    if (!read_item((char *)whole.data + done, count_bytes(&whole) - done, &item)) {
      g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL, "its input is not a sequence");
      return NULL;
    }
    g_array_append_val(items, item);
  }
  return g_steal_pointer(&items);
}

/* An item without data is left as zeros. */
static gboolean
pack(const GArray *items, QcDType dtype, QcTensor **sequence, GError **error)
{
  gint64 size = 0;

  for (guint i = 0; i < items->len; i++) {
    if (g_array_index(items, QcArray, i).dtype != dtype)
      return qc_invalid(error, "the items of a sequence must have one type");
    size += packed_size(&g_array_index(items, QcArray, i));
  }
  *sequence = qc_tensor_alloc(dtype, &(QcShape){1, {size / (gint64)qc_dtype_size(dtype)}}, error);
  if (!*sequence)
    return FALSE;

  char *bytes = qc_tensor_array(*sequence).data;
  for (guint i = 0; i < items->len; i++) {
    const QcArray *item = &g_array_index(items, QcArray, i);
    memcpy(bytes, &item->shape, sizeof(QcShape));
    if (item->data)
      memcpy(bytes + sizeof(QcShape), item->data, count_bytes(item));
    bytes += packed_size(item);
  }
  return TRUE;
}

static gboolean
infer_nothing(QcNode *node, GError **error)
{
  return TRUE;
}

static gboolean
evaluate_construct(const QcNode *node, QcTensor *const *inputs, QcTensor **outputs, GError **error)
{
  g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(QcArray));

  for (guint i = 0; !qc_node_is(node, "SequenceEmpty") && i < node->n_inputs; i++) {
    QcArray item = qc_tensor_array(inputs[i]);
    g_array_append_val(items, item);
  }
  return pack(items, qc_tensor_get_dtype(inputs[0]), outputs, error);
}

/* Passes take a node's type from its first input, so this gives it one, which is not written. */
static gboolean
upgrade_empty(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  gint64 dtype = qc_node_get_int(node, "dtype", QC_DTYPE_FLOAT32);

  if (dtype < 0 || dtype > G_MAXUINT8 || qc_dtype_size(dtype) == 0)
    return qc_unsupported(error, "ONNX element type %" G_GINT64_FORMAT " is not supported", dtype);
  if (dtype == QC_DTYPE_FLOAT16)
    dtype = QC_DTYPE_FLOAT32;

  g_autoptr(QcTensor) example = qc_tensor_from(dtype, &(QcShape){0}, &(gint64){0});
  qc_node_set_int(node, "dtype", dtype);
  qc_node_feed(graph, node, 0, "type", example);
  return TRUE;
}

/* Input `index` as a position in a sequence of `length`, which may be at most `last`. It is `last`
 * when left out. */
static gboolean
read_position(const QcNode *node, QcTensor *const *inputs, guint index, gint64 length, gint64 last,
              guint *position, GError **error)
{
  double given = (double)last;

  if (qc_node_input(node, index)) {
    QcArray array = qc_tensor_array(inputs[index]);
    given = qc_shape_count(&array.shape) == 1 ? qc_array_get(&array, 0) : NAN;
    given += given < 0 ? (double)length : 0;
  }
  if (!(given >= 0 && given <= (double)last))
    return qc_fail(error, QC_ERROR_INVALID_DATA, "its position is not in the sequence");
  *position = (guint)given;
  return TRUE;
}

static gboolean
evaluate_insert(const QcNode *node, QcTensor *const *inputs, QcTensor **outputs, GError **error)
{
  g_autoptr(GArray) items = unpack(inputs[0], error);
  QcArray item = qc_tensor_array(inputs[1]);
  guint position = 0;

  if (!items || !read_position(node, inputs, 2, items->len, items->len, &position, error))
    return FALSE;
  g_array_insert_val(items, position, item);
  return pack(items, qc_tensor_get_dtype(inputs[0]), outputs, error);
}

/* SequenceAt and SequenceErase. */
static gboolean
evaluate_pick(const QcNode *node, QcTensor *const *inputs, QcTensor **outputs, GError **error)
{
  g_autoptr(GArray) items = unpack(inputs[0], error);
  QcDType dtype = qc_tensor_get_dtype(inputs[0]);
  guint position = 0;

  if (!items ||
      !read_position(node, inputs, 1, items->len, (gint64)items->len - 1, &position, error))
    return FALSE;
  if (qc_node_is(node, "SequenceErase"))
    return pack(g_array_remove_index(items, position), dtype, outputs, error);
  outputs[0] = qc_array_convert(&g_array_index(items, QcArray, position), dtype, error);
  return outputs[0] != NULL;
}

static gboolean
infer_length(QcNode *node, GError **error)
{
  node->outputs[0]->shape.rank = 0;
  return TRUE;
}

static gboolean
evaluate_length(const QcNode *node, QcTensor *const *inputs, QcTensor **outputs, GError **error)
{
  g_autoptr(GArray) items = unpack(inputs[0], error);

  if (items)
    outputs[0] = qc_tensor_from(QC_DTYPE_INT64, &(QcShape){0}, &(gint64){items->len});
  return items != NULL;
}

/* Copies between the items and `whole`, in which they follow each other along `axis`. */
static void
copy_items(const GArray *items, QcArray whole, int axis, gboolean into_whole)
{
  gint64 n_rows = count_bytes(&whole) > 0 ? qc_shape_product(&whole.shape, 0, axis) : 0;
  char *next = whole.data;

  for (gint64 row = 0; row < n_rows; row++) {
    for (guint i = 0; i < items->len; i++) {
      const QcArray *item = &g_array_index(items, QcArray, i);
      gint64 size = count_bytes(item) / n_rows;
      char *part = (char *)item->data + row * size;
      memcpy(into_whole ? next : part, into_whole ? part : next, size);
      next += size;
    }
  }
}

static gboolean
evaluate_concat(const QcNode *node, QcTensor *const *inputs, QcTensor **outputs, GError **error)
{
  g_autoptr(GArray) items = unpack(inputs[0], error);
  gboolean stacks = qc_node_get_int(node, "new_axis", 0) != 0;
  int axis;

  if (!items)
    return FALSE;
  if (items->len == 0 || g_array_index(items, QcArray, 0).shape.rank + stacks > QC_MAX_RANK)
    return qc_invalid(error, "its sequence is empty, or has too many axes");

  QcShape first = g_array_index(items, QcArray, 0).shape, shape = first;
  if (!qc_resolve_axis(qc_node_get_int(node, "axis", 0), first.rank + stacks, &axis, error))
    return FALSE;
  if (stacks)
    qc_shape_insert_axis(&shape, axis, 0);
  shape.dims[axis] = 0;
  for (guint i = 0; i < items->len; i++) {
    QcShape part = g_array_index(items, QcArray, i).shape;
    shape.dims[axis] += stacks ? 1 : part.dims[axis];
    if (!stacks)
      part.dims[axis] = first.dims[axis];
    if (!qc_shape_equal(&part, &first))
      return qc_invalid(error, "the items of its sequence differ in shape");
  }
  outputs[0] = qc_tensor_alloc(qc_tensor_get_dtype(inputs[0]), &shape, error);
  if (outputs[0])
    copy_items(items, qc_tensor_array(outputs[0]), axis, TRUE);
  return outputs[0] != NULL;
}

/* Lists the parts' shapes. One listed length, or none, stands for equal parts. */
static gboolean
measure_parts(const QcNode *node, QcTensor *const *inputs, int axis, GArray *parts, GError **error)
{
  QcArray ones = {QC_DTYPE_FLOAT32, .data = &(float){1}}, whole = qc_tensor_array(inputs[0]);
  QcArray lengths = qc_node_input(node, 1) ? qc_tensor_array(inputs[1]) : ones;
  gboolean equal = lengths.shape.rank == 0;
  gint64 left = whole.shape.dims[axis];

  for (gint64 i = 0; equal ? left > 0 : i < qc_shape_count(&lengths.shape); i++) {
    double length =
        equal ? MIN((double)left, qc_array_get(&lengths, 0)) : qc_array_get(&lengths, i);
    QcArray part = {whole.dtype, whole.shape, NULL};

    if (!(length >= equal && length <= (double)left) || i == MAX_ITEMS)
      break;
    part.shape.dims[axis] = (gint64)length;
    left -= (gint64)length;
    if (!qc_node_input(node, 1) && !qc_node_get_int(node, "keepdims", 1))
      qc_shape_remove_axis(&part.shape, axis);
    g_array_append_val(parts, part);
  }
  return left == 0 ? TRUE
                   : qc_invalid(error, "its parts do not make up axis %d, or are too many", axis);
}

static gboolean
evaluate_split(const QcNode *node, QcTensor *const *inputs, QcTensor **outputs, GError **error)
{
  g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(QcArray));
  QcArray whole = qc_tensor_array(inputs[0]);
  int axis;

  if (!qc_node_read_axis(node, 0, &axis, error) ||
      !measure_parts(node, inputs, axis, parts, error) || !pack(parts, whole.dtype, outputs, error))
    return FALSE;

  g_autoptr(GArray) items = unpack(outputs[0], error);
  if (items)
    copy_items(items, whole, axis, FALSE);
  return items != NULL;
}

/* Where part `index` begins and ends. One listed length, or none, stands for equal parts. */
static gboolean
locate_part(const QcNode *split, int axis, gint64 index, gint64 bounds[2])
{
  const QcValue *listed = qc_node_input(split, 1);
  gboolean equal = !listed || listed->shape.rank == 0;
  gint64 total = split->inputs[0]->shape.dims[axis];
  QcInts lengths;

  if (!qc_node_read_ints(split, 1, &lengths, NULL) || !lengths.known)
    return FALSE;
  for (int i = 0; i < lengths.count; i++)
    if (lengths.items[i] < equal || lengths.items[i] > QC_MAX_SIZE)
      return FALSE;

  gint64 length = listed && equal ? lengths.items[0] : 1;
  gint64 count = !equal ? lengths.count : total < 0 ? QC_MAX_SIZE : (total + length - 1) / length;
  index += index < 0 && (total >= 0 || !equal) ? count : 0;
  if (index < 0 || index >= count)
    return FALSE;
  bounds[0] = equal ? index * length : 0;
  for (int i = 0; !equal && i < index; i++)
    bounds[0] += lengths.items[i];
  bounds[1] = bounds[0] + (equal ? length : lengths.items[index]);
  return TRUE;
}

/* PyTorch writes chunk() and unbind() as a sequence whose parts are then picked. As slices,
 * they keep static sizes. */
static gboolean
upgrade_sequence_at(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  const QcNode *split = node->inputs[0]->producer;
  gint64 bounds[2];
  QcInts index;
  int axis;

  if (!qc_node_is(split, "SplitToSequence") || !qc_node_read_axis(split, 0, &axis, NULL) ||
      !qc_node_read_ints(node, 1, &index, NULL) || !index.known || index.count != 1 ||
      !locate_part(split, axis, index.items[0], bounds))
    return TRUE;
  qc_node_become(node, "Slice");
  qc_node_set_input(node, 0, split->inputs[0]);
  qc_node_feed_ints(graph, node, 1, "starts", &bounds[0], 1);
  qc_node_feed_ints(graph, node, 2, "ends", &bounds[1], 1);
  qc_node_feed_ints(graph, node, 3, "axes", &(gint64){axis}, 1);
  if (!qc_node_input(split, 1) && !qc_node_get_int(split, "keepdims", 1))
    qc_node_set_input(qc_graph_append_node(graph, node, 0, "Squeeze", "squeeze"), 1,
                      node->inputs[3]);
  return TRUE;
}

#define SEQUENCE(op_name, function, min, max) \
  .name = (op_name), .infer = infer_nothing, .evaluate = (function), QC_INPUTS(min, max)

const QcOp qc_sequence_ops[] = {
    {SEQUENCE("ConcatFromSequence", evaluate_concat, 1, 1)},
    {SEQUENCE("SequenceAt", evaluate_pick, 2, 2), .upgrade = upgrade_sequence_at},
    {SEQUENCE("SequenceConstruct", evaluate_construct, 1, QC_VARIADIC)},
    {SEQUENCE("SequenceEmpty", evaluate_construct, 0, 1), .upgrade = upgrade_empty},
    {SEQUENCE("SequenceErase", evaluate_pick, 1, 2)},
    {SEQUENCE("SequenceInsert", evaluate_insert, 2, 3)},
    {"SequenceLength", .infer = infer_length, .evaluate = evaluate_length, QC_INPUTS(1, 1),
     .dtype = QC_DTYPE_INT64, .any_rank = TRUE},
    {SEQUENCE("SplitToSequence", evaluate_split, 1, 2)},
    {0},
};
