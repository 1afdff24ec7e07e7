/* Operators that only move elements. They work on integers as they are, in any order of axes. */
#include "qc-tflite-export.h"

#include "graph/qc-builder.h"

#include <math.h>

#define MOST_SLICED_AXES 5

static int
get_axis(const QcNode *node, const QcShape *shape)
{
  gint64 axis = qc_node_get_int(node, "axis", 0);

  return (int)(axis < 0 ? axis + shape->rank : axis);
}

static gint64
read_index(const QcTensor *tensor, gint64 index)
{
  QcArray array = qc_tensor_array(tensor);

  return array.dtype == QC_DTYPE_INT64 ? ((const gint64 *)array.data)[index]
                                       : ((const gint32 *)array.data)[index];
}

TflTensor *
tfl_export_slice(TflExport *self, TflTensor *tensor, const gint64 *starts, const gint64 *steps,
                 const QcShape *shape)
{
  gboolean whole = qc_shape_equal(shape, &tensor->shape);
  gint64 ends[QC_MAX_RANK] = {0};
  gint32 open_ends = 0;

  for (int axis = 0; axis < shape->rank; axis++) {
    ends[axis] = starts[axis] + (shape->dims[axis] - 1) * steps[axis] + (steps[axis] > 0 ? 1 : -1);
    open_ends |= (ends[axis] < 0) << axis;
    whole &= starts[axis] == 0;
  }
  if (whole)
    return tensor;
  if (shape->rank > MOST_SLICED_AXES)
    tfl_export_refuse(self, "it slices a tensor of over %d axes", MOST_SLICED_AXES);

  TflOperator *op = tfl_export_emit(self, TFL_STRIDED_SLICE, shape, tensor->quantization, tensor,
                                    tfl_export_list(self, starts, shape->rank));
  g_ptr_array_add(op->inputs, tfl_export_list(self, ends, shape->rank));
  g_ptr_array_add(op->inputs, tfl_export_list(self, steps, shape->rank));
  op->options[TFL_SLICE_END_MASK] = open_ends;
  return tfl_operator_result(op);
}

/* `starts` and `steps` go by the graph's axes. */
static TflView
slice_view(TflExport *self, const TflView *view, const gint64 *starts, const gint64 *steps,
           const QcShape *shape)
{
  QcShape stored = tfl_shape_in_order(shape, view->order);
  gint64 stored_starts[QC_MAX_RANK] = {0}, stored_steps[QC_MAX_RANK] = {0};

  for (int place = 0; place < shape->rank; place++) {
    stored_starts[place] = starts[view->order[place]];
    stored_steps[place] = steps && stored.dims[place] > 1 ? steps[view->order[place]] : 1;
  }
  return tfl_view_new(tfl_export_slice(self, tfl_export_arrange(self, view, view->order),
                                       stored_starts, stored_steps, &stored),
                      shape, view->order);
}

static void
export_split(TflExport *self, const QcNode *node, const TflView *view)
{
  int axis = get_axis(node, &view->shape);
  gint64 starts[QC_MAX_RANK] = {0};

  for (guint i = 0; i < node->n_outputs; i++) {
    const QcValue *part = node->outputs[i];
    if (!part) {
      tfl_export_refuse(self, "one of its outputs is left out");
      return;
    }
    tfl_export_bind(self, part, slice_view(self, view, starts, NULL, &part->shape));
    starts[axis] += part->shape.dims[axis];
  }
}

/* Without parameters of its own, the result stays in integers if all the parts have the same. */
static QcQuantParams *
choose_joint_params(TflExport *self, const QcNode *node, const TflView *parts)
{
  QcQuantParams *own = self->params->pdata[node->outputs[0]->id];
  QcQuantParams *first = parts[0].tensor->quantization;

  for (guint i = 1; i < node->n_inputs && first && !own; i++)
    if (!parts[i].tensor->quantization ||
        !qc_quant_params_equal(parts[i].tensor->quantization, first))
      return NULL;
  return own ? own : first;
}

static TflView
export_concat(TflExport *self, const QcNode *node)
{
  const QcShape *shape = &node->outputs[0]->shape;
  g_autofree TflView *parts = g_new0(TflView, node->n_inputs);
  g_autofree TflTensor **tensors = g_new0(TflTensor *, node->n_inputs);
  const TflView *leader = parts;

  for (guint i = 0; i < node->n_inputs; i++) {
    parts[i] = tfl_export_get(self, node->inputs[i]);
    if (!parts[i].tensor->constant &&
        (leader->tensor->constant ||
         qc_shape_count(&parts[i].shape) > qc_shape_count(&leader->shape)))
      leader = &parts[i];
  }

  QcQuantParams *params = choose_joint_params(self, node, parts);
  QcShape stored = tfl_shape_in_order(shape, leader->order);
  for (guint i = 0; i < node->n_inputs; i++)
    tensors[i] =
        tfl_export_convert(self, tfl_export_arrange(self, &parts[i], leader->order), params);
  TflOperator *op = tfl_export_emit(self, TFL_CONCATENATION, &stored, params, tensors[0], NULL);
  for (guint i = 1; i < node->n_inputs; i++)
    g_ptr_array_add(op->inputs, tensors[i]);
  op->options[TFL_CONCAT_AXIS] = tfl_view_place(leader, get_axis(node, shape));
  return tfl_view_new(tfl_operator_result(op), shape, leader->order);
}

TflTensor *
tfl_export_gather(TflExport *self, TflTensor *tensor, int axis, const gint64 *indices, gint64 count)
{
  QcShape shape = tensor->shape;

  shape.dims[axis] = count;
  TflOperator *op = tfl_export_emit(self, TFL_GATHER, &shape, tensor->quantization, tensor,
                                    tfl_export_list(self, indices, count));
  op->options[TFL_GATHER_AXIS] = axis;
  return tfl_operator_result(op);
}

static TflView
export_gather(TflExport *self, const QcNode *node, const TflView *view)
{
  const QcTensor *given = qc_node_constant(node, 1);
  int axis = get_axis(node, &view->shape);
  gint64 count = qc_shape_count(&node->inputs[1]->shape), starts[QC_MAX_RANK] = {0};
  g_autofree gint64 *indices = g_new0(gint64, count);
  TflView picked = *view;

  if (!given)
    tfl_export_refuse(self, "its indices are computed");
  for (gint64 i = 0; given && i < count; i++) {
    indices[i] = read_index(given, i) + (read_index(given, i) < 0 ? view->shape.dims[axis] : 0);
    if (indices[i] < 0 || indices[i] >= view->shape.dims[axis])
      tfl_export_refuse(self, "an index is out of range");
  }
  picked.shape.dims[axis] = count;
  starts[axis] = indices[0];
  if (count == 1)
    picked = slice_view(self, view, starts, NULL, &picked.shape);
  else
    picked.tensor = tfl_export_gather(self, tfl_export_arrange(self, view, view->order),
                                      tfl_view_place(view, axis), indices, count);
  return tfl_export_view_reshape(self, &picked, &node->outputs[0]->shape);
}

/* Tile and Expand. */
static TflView
export_repetition(TflExport *self, const TflView *given, const QcShape *shape)
{
  QcShape ranked = {shape->rank, {1, 1, 1, 1, 1, 1, 1, 1}};
  gint64 repeats[QC_MAX_RANK] = {0};

  memcpy(ranked.dims + shape->rank - given->shape.rank, given->shape.dims,
         given->shape.rank * sizeof *ranked.dims);
  TflView view = tfl_export_view_reshape(self, given, &ranked);
  TflTensor *tensor = tfl_export_arrange(self, &view, view.order);
  QcShape stored = tfl_shape_in_order(shape, view.order);
  for (int place = 0; place < shape->rank; place++)
    repeats[place] = stored.dims[place] / tensor->shape.dims[place];
  TflOperator *op = tfl_export_emit(self, TFL_TILE, &stored, tensor->quantization, tensor,
                                    tfl_export_list(self, repeats, shape->rank));
  return tfl_view_new(tfl_operator_result(op), shape, view.order);
}

/* PyTorch's pixel shuffle has the channel outermost among those of a block, and LiteRT innermost.
 */
static TflView
export_blocks(TflExport *self, const QcNode *node, TflView view)
{
  const QcShape *shape = &node->outputs[0]->shape, given = view.shape;
  gint64 block = qc_node_get_int(node, "blocksize", 1);
  gboolean spreads = qc_node_is(node, "DepthToSpace");

  if (spreads && g_str_equal(qc_node_get_string(node, "mode", "DCR"), "CRD")) {
    view = tfl_export_view_reshape(
        self, &view,
        &(QcShape){5,
                   {given.dims[0], shape->dims[1], block * block, given.dims[2], given.dims[3]}});
    view = tfl_view_transpose(&view, (int[]){0, 2, 1, 3, 4});
    view = tfl_export_view_reshape(self, &view, &given);
  }

  TflTensor *image = tfl_export_to_image(self, &view);
  QcShape stored = tfl_shape_in_order(shape, tfl_channels_last);
  TflOperator *op = tfl_export_emit(self, spreads ? TFL_DEPTH_TO_SPACE : TFL_SPACE_TO_DEPTH,
                                    &stored, image->quantization, image, NULL);
  op->options[0] = (gint32)block;
  return tfl_export_from_image(self, tfl_operator_result(op), shape);
}

static TflOperator *
emit_pad(TflExport *self, TflCode code, TflTensor *tensor, const gint64 *pads)
{
  QcShape shape = tensor->shape;
  TflTensor *list = tfl_export_list(self, pads, 2 * shape.rank);

  for (int axis = 0; axis < shape.rank; axis++)
    shape.dims[axis] += pads[2 * axis] + pads[2 * axis + 1];
  return tfl_export_emit(self, code, &shape, tensor->quantization, tensor,
                         tfl_export_reshape(self, list, &(QcShape){2, {shape.rank, 2}}));
}

/* PAD fills with the zero point, and more compilers take it than PADV2. */
TflTensor *
tfl_export_pad(TflExport *self, TflTensor *tensor, const gint64 *pads, float filler)
{
  const QcQuantParams *params = tensor->quantization;
  gboolean is_zero = filler == 0 || (params && filler < 0 && params->zero_points[0] == params->min);
  TflTensor *number = is_zero ? NULL : tfl_export_number(self, filler, tensor);
  TflOperator *op = emit_pad(self, number ? TFL_PADV2 : TFL_PAD, tensor, pads);

  if (number)
    g_ptr_array_add(op->inputs, number);
  return tfl_operator_result(op);
}

/* A pair for each axis in memory. FALSE unless they are constants, and none crops. */
static gboolean
read_pads(const QcNode *node, const TflView *view, gint64 *pads)
{
  const QcTensor *given = qc_node_constant(node, 1), *axes = qc_node_constant(node, 3);

  if (!given || (!axes && qc_node_input(node, 3)))
    return FALSE;
  for (gint64 i = 0, count = qc_shape_count(qc_tensor_shape(given)) / 2; i < count; i++) {
    gint64 axis = axes ? read_index(axes, i) : i;
    int place = tfl_view_place(view, (int)(axis < 0 ? axis + view->shape.rank : axis));
    pads[2 * place] = read_index(given, i);
    pads[2 * place + 1] = read_index(given, count + i);
    if (pads[2 * place] < 0 || pads[2 * place + 1] < 0)
      return FALSE;
  }
  return TRUE;
}

static TflView
export_pad(TflExport *self, const QcNode *node, const TflView *view)
{
  const char *mode = qc_node_get_string(node, "mode", "constant");
  const float *filler = qc_value_floats(qc_node_input(node, 2));
  TflTensor *tensor = tfl_export_arrange(self, view, view->order);
  gint64 pads[2 * QC_MAX_RANK] = {0}, widest = 0;

  if (!read_pads(node, view, pads) || (!filler && qc_node_input(node, 2)))
    tfl_export_refuse(self, "it crops, or its sizes or its value are computed");
  for (int i = 0; i < 2 * view->shape.rank; i++)
    widest = MAX(widest, pads[i]);

  /* A border of one that is mirrored with its edge repeats that edge. */
  gboolean repeats_edge = g_str_equal(mode, "edge") && widest <= 1;
  if (repeats_edge || g_str_equal(mode, "reflect")) {
    TflOperator *op = emit_pad(self, TFL_MIRROR_PAD, tensor, pads);
    op->options[0] = repeats_edge;
    tensor = tfl_operator_result(op);
  } else if (g_str_equal(mode, "constant")) {
    /* The input's levels may not reach the value. */
    if (filler && *filler != 0)
      tensor = tfl_export_convert(self, tensor, self->params->pdata[node->outputs[0]->id]);
    tensor = tfl_export_pad(self, tensor, pads, filler ? *filler : 0);
  } else {
    tfl_export_refuse(self, "its mode is %s", mode);
  }
  return tfl_view_new(tensor, &node->outputs[0]->shape, view->order);
}

static gboolean
move_view(TflExport *self, const QcNode *node, TflView *view)
{
  const QcShape *shape = &node->outputs[0]->shape;
  gint64 starts[QC_MAX_RANK], steps[QC_MAX_RANK];
  int perm[QC_MAX_RANK];

  if (node->op->kind == QC_OP_RESHAPE && !qc_node_output(node, 1)) {
    *view = tfl_export_view_reshape(self, view, shape);
  } else if (node->op->kind == QC_OP_TRANSPOSE) {
    qc_node_get_permutation(node, perm);
    *view = tfl_view_transpose(view, perm);
  } else if (node->op->kind == QC_OP_SLICE && qc_node_get_slice(node, starts, steps)) {
    *view = slice_view(self, view, starts, steps, shape);
  } else if (qc_node_is(node, "Gather")) {
    *view = export_gather(self, node, view);
  } else if (qc_node_is(node, "Tile") || qc_node_is(node, "Expand")) {
    *view = export_repetition(self, view, shape);
  } else if (qc_node_is(node, "DepthToSpace") || qc_node_is(node, "SpaceToDepth")) {
    *view = export_blocks(self, node, *view);
  } else if (qc_node_is(node, "Pad")) {
    *view = export_pad(self, node, view);
  } else {
    return FALSE;
  }
  return TRUE;
}

gboolean
tfl_export_move(TflExport *self, const QcNode *node)
{
  if (node->op->kind == QC_OP_CONCAT) {
    tfl_export_bind(self, node->outputs[0], export_concat(self, node));
    return TRUE;
  }

  TflView view = tfl_export_get(self, node->inputs[0]);
  if (node->op->kind == QC_OP_SPLIT)
    export_split(self, node, &view);
  else if (move_view(self, node, &view))
    tfl_export_bind(self, node->outputs[0], view);
  else
    return FALSE;
  return TRUE;
}
