/* Operators that move elements, or compute sizes. */
#include "qc-tflite-import.h"

static QcValue *
import_reshape(TflImport *self)
{
  const TflTensor *sizes = tfl_operator_input(self->op, 1), *output = self->op->outputs->pdata[0];
  QcValue *input = tfl_import_input(self, 0);

  if (sizes && sizes->shape.rank == 1 && sizes->shape.dims[0] > 0)
    return tfl_import_apply(self, "Reshape", input, tfl_import_input_indices(self, 1));
  return tfl_import_reshape(
      self, input, self->op->option_list.rank > 0 ? &self->op->option_list : &output->shape);
}

static QcValue *
import_squeeze(TflImport *self)
{
  const QcShape *axes = &self->op->option_list;
  QcValue *input = tfl_import_input(self, 0);

  return tfl_import_apply(self, "Squeeze", input,
                          axes->rank > 0 ? tfl_import_ints(self, axes->dims, axes->rank) : NULL);
}

static QcValue *
import_expand_dims(TflImport *self)
{
  QcValue *input = tfl_import_input(self, 0);
  gint64 axis[2 * QC_MAX_RANK];

  tfl_import_input_ints(self, 1, axis);
  return tfl_import_apply(self, "Unsqueeze", input, tfl_import_ints(self, axis, 1));
}

static QcValue *
import_transpose(TflImport *self)
{
  gint64 perm[2 * QC_MAX_RANK];
  int rank = tfl_import_input_ints(self, 1, perm);

  for (int axis = 0; axis < rank; axis++)
    perm[axis] += perm[axis] < 0 ? rank : 0;
  return tfl_import_transpose(self, tfl_import_input(self, 0), perm, rank);
}

static QcValue *
import_concatenation(TflImport *self)
{
  QcNode *node = tfl_import_node(self, "Concat", tfl_import_input(self, 0), NULL);

  for (guint i = 1; i < self->op->inputs->len; i++)
    qc_node_set_input(node, i, tfl_import_input(self, i));
  qc_node_set_int(node, "axis", tfl_import_axis(self, self->op->options[TFL_CONCAT_AXIS]));
  return tfl_import_activate(self, tfl_import_finish(self, node), TFL_CONCAT_ACTIVATION);
}

static QcValue *
import_pack(TflImport *self)
{
  gint64 axis = self->op->options[TFL_PACK_AXIS];
  QcValue *axes = tfl_import_ints(self, &axis, 1);
  QcNode *node = tfl_import_node(
      self, "Concat", tfl_import_apply(self, "Unsqueeze", tfl_import_input(self, 0), axes), NULL);

  for (guint i = 1; i < self->op->inputs->len; i++)
    qc_node_set_input(node, i,
                      tfl_import_apply(self, "Unsqueeze", tfl_import_input(self, i), axes));
  qc_node_set_int(node, "axis", axis);
  return tfl_import_finish(self, node);
}

static QcValue *
pick(TflImport *self, guint index)
{
  QcValue *input = tfl_import_input(self, 0);

  return tfl_import_apply_with(self, "Gather", input, tfl_import_int(self, index), "axis",
                               self->op->options[TFL_PACK_AXIS]);
}

static QcValue *
import_unpack(TflImport *self)
{
  for (guint i = 1; i < self->op->outputs->len; i++)
    tfl_import_bind(self, i, pick(self, i));
  return pick(self, 0);
}

/* One of the sizes may be -1, for the rest. */
static QcValue *
read_split_sizes(TflImport *self, const QcValue *input, gint64 axis)
{
  gint64 sizes[2 * QC_MAX_RANK], listed = 0;
  int count = tfl_import_input_ints(self, 1, sizes), rank = input->shape.rank;

  for (int i = 0; i < count; i++)
    listed += MAX(sizes[i], 0);
  for (int i = 0; i < count; i++)
    if (sizes[i] < 0 && axis >= -rank && axis < rank)
      sizes[i] = input->shape.dims[(axis + rank) % rank] - listed;
  return tfl_import_ints(self, sizes, count);
}

static QcValue *
import_split(TflImport *self)
{
  gboolean evenly = self->op->code == TFL_SPLIT;
  QcValue *input = tfl_import_input(self, evenly ? 1 : 0);
  gint64 axes[2 * QC_MAX_RANK];

  tfl_import_input_ints(self, evenly ? 0 : 2, axes);
  gint64 axis = tfl_import_axis(self, axes[0]);
  QcNode *node =
      tfl_import_node(self, "Split", input, evenly ? NULL : read_split_sizes(self, input, axis));
  qc_node_set_int(node, "axis", axis);
  for (guint i = 1; i < self->op->outputs->len; i++) {
    const TflTensor *output = self->op->outputs->pdata[i];
    qc_node_set_output(node, i, qc_graph_add_value(self->graph, output->name));
  }
  tfl_import_finish(self, node);
  for (guint i = 1; i < node->n_outputs; i++)
    tfl_import_bind(self, i, node->outputs[i]);
  return node->outputs[0];
}

typedef struct {
  int count;
  gint64 starts[2 * QC_MAX_RANK], ends[2 * QC_MAX_RANK], axes[2 * QC_MAX_RANK],
      steps[2 * QC_MAX_RANK];
} Slices;

static QcValue *
apply_slices(TflImport *self, QcValue *input, const Slices *slices)
{
  const gint64 *const lists[] = {slices->starts, slices->ends, slices->axes, slices->steps};

  if (slices->count == 0)
    return input;

  QcNode *node = tfl_import_node(self, "Slice", input, NULL);
  for (guint i = 0; i < G_N_ELEMENTS(lists); i++)
    qc_node_set_input(node, 1 + i, tfl_import_ints(self, lists[i], slices->count));
  return tfl_import_finish(self, node);
}

static QcValue *
import_slice(TflImport *self)
{
  Slices slices;

  slices.count = tfl_import_input_ints(self, 1, slices.starts);
  tfl_import_input_ints(self, 2, slices.ends);
  for (int i = 0; i < slices.count; i++) {
    slices.ends[i] = slices.ends[i] < 0 ? G_MAXINT32 : slices.starts[i] + slices.ends[i];
    slices.axes[i] = tfl_import_axis(self, i);
    slices.steps[i] = 1;
  }
  return apply_slices(self, tfl_import_input(self, 0), &slices);
}

static gboolean
has_flag(const TflImport *self, guint mask, int entry)
{
  return (self->op->options[mask] >> entry & 1) != 0;
}

static void
add_slice(const TflImport *self, const Slices *given, int entry, int axis, Slices *slices)
{
  gint64 start = given->starts[entry], end = given->ends[entry], step = given->steps[entry];

  if (self->op->options[TFL_SLICE_END_IS_OFFSET])
    end += start;
  if (has_flag(self, TFL_SLICE_BEGIN_MASK, entry))
    start = step > 0 ? 0 : -1;
  if (has_flag(self, TFL_SLICE_END_MASK, entry))
    end = step > 0 ? G_MAXINT32 : G_MININT32;
  if (has_flag(self, TFL_SLICE_SHRINK_MASK, entry)) {
    end = start == -1 ? G_MAXINT32 : start + 1;
    step = 1;
  }
  slices->starts[slices->count] = start;
  slices->ends[slices->count] = end;
  slices->steps[slices->count] = step;
  slices->axes[slices->count++] = tfl_import_axis(self, axis);
}

/* Each entry is one of NumPy's: a range, an index, an ellipsis or a new axis. */
static QcValue *
import_strided_slice(TflImport *self)
{
  const gint32 *options = self->op->options;
  gint64 dropped[2 * QC_MAX_RANK], added[2 * QC_MAX_RANK];
  int n_dropped = 0, n_added = 0;
  Slices given, slices = {0};

  if (options[TFL_SLICE_SHRINK_MASK] || options[TFL_SLICE_NEW_AXIS_MASK])
    self->layout = TFL_LAYOUT_STORED;
  QcValue *value = tfl_import_input(self, 0);
  given.count = tfl_import_input_ints(self, 1, given.starts);
  tfl_import_input_ints(self, 2, given.ends);
  tfl_import_input_ints(self, 3, given.steps);

  int covered = value->shape.rank - given.count + 1;
  for (int entry = 0; entry < given.count; entry++)
    covered += has_flag(self, TFL_SLICE_NEW_AXIS_MASK, entry);
  for (int entry = 0, axis = 0; entry < given.count; entry++) {
    if (has_flag(self, TFL_SLICE_ELLIPSIS_MASK, entry)) {
      axis += covered;
    } else if (has_flag(self, TFL_SLICE_NEW_AXIS_MASK, entry)) {
      added[n_added] = axis - n_dropped + n_added;
      n_added++;
    } else {
      if (has_flag(self, TFL_SLICE_SHRINK_MASK, entry))
        dropped[n_dropped++] = axis;
      add_slice(self, &given, entry, axis++, &slices);
    }
  }

  value = apply_slices(self, value, &slices);
  if (n_dropped > 0)
    value = tfl_import_apply(self, "Squeeze", value, tfl_import_ints(self, dropped, n_dropped));
  if (n_added > 0)
    value = tfl_import_apply(self, "Unsqueeze", value, tfl_import_ints(self, added, n_added));
  return value;
}

static QcValue *
import_pad(TflImport *self)
{
  gint64 pairs[2 * QC_MAX_RANK], pads[2 * QC_MAX_RANK] = {0};
  int rank = tfl_import_input_ints(self, 1, pairs) / 2;
  const TflTensor *output = self->op->outputs->pdata[0];

  /* Only in the convolution's own layout does the padding fold into it. */
  if (rank == 4 && self->slots[output->id].only_convolved)
    self->layout = TFL_LAYOUT_CHANNELS_FIRST;
  for (int axis = 0; axis < rank; axis++) {
    pads[tfl_import_axis(self, axis)] = pairs[2 * axis];
    pads[rank + tfl_import_axis(self, axis)] = pairs[2 * axis + 1];
  }

  QcValue *input = tfl_import_input(self, 0);
  QcNode *node = tfl_import_node(self, "Pad", input, tfl_import_ints(self, pads, 2 * rank));
  if (self->op->code == TFL_PADV2)
    qc_node_set_input(node, 2, tfl_import_reshape(self, tfl_import_input(self, 2), &(QcShape){0}));
  if (self->op->code != TFL_MIRROR_PAD)
    return tfl_import_finish(self, node);

  /* The symmetric mode repeats the edge, which is all that it does for a border of one. */
  gboolean symmetric = self->op->options[0];
  for (int i = 0; symmetric && i < 2 * rank; i++)
    if (pads[i] > 1)
      return tfl_import_fail(self, QC_ERROR_UNSUPPORTED, "its symmetric border is wider than 1");
  qc_node_set_string(node, "mode", symmetric ? "edge" : "reflect");
  return tfl_import_finish(self, node);
}

static QcValue *
import_gather(TflImport *self)
{
  QcValue *input = tfl_import_input(self, 0), *indices = tfl_import_input_indices(self, 1);

  if (self->op->code == TFL_GATHER_ND)
    return tfl_import_apply(self, "GatherND", input, indices);
  if (self->op->options[TFL_GATHER_BATCH_AXES])
    return tfl_import_fail(self, QC_ERROR_UNSUPPORTED, "it has batch axes");
  return tfl_import_apply_with(self, "Gather", input, indices, "axis",
                               self->op->options[TFL_GATHER_AXIS]);
}

static QcValue *
import_repetition(TflImport *self)
{
  gboolean fills = self->op->code == TFL_FILL;
  QcValue *input = tfl_import_input(self, fills ? 1 : 0);

  return tfl_import_apply(self, self->op->code == TFL_TILE ? "Tile" : "Expand", input,
                          tfl_import_input_indices(self, fills ? 0 : 1));
}

static QcValue *
import_range(TflImport *self)
{
  QcValue *start = tfl_import_input(self, 0);
  QcNode *node = tfl_import_node(self, "Range", start, tfl_import_input(self, 1));

  qc_node_set_input(node, 2, tfl_import_input(self, 2));
  return tfl_import_finish(self, node);
}

static QcValue *
import_shape(TflImport *self)
{
  const TflTensor *output = self->op->outputs->pdata[0];
  QcValue *sizes = tfl_import_apply(self, "Shape", tfl_import_input(self, 0), NULL);

  return tfl_import_apply_with(self, "Cast", sizes, NULL, "to", output->dtype);
}

static QcValue *
import_blocks(TflImport *self)
{
  return tfl_import_apply_with(self, tfl_schema_get(self->op->code)->onnx,
                               tfl_import_input(self, 0), NULL, "blocksize", self->op->options[0]);
}

static gboolean
read_block(TflImport *self, const QcValue *image, gint64 *block, gint64 *borders)
{
  if (tfl_import_input_ints(self, 1, block) == 2 && tfl_import_input_ints(self, 2, borders) == 4 &&
      block[0] > 0 && block[1] > 0 && image->shape.rank == 4 && qc_shape_is_static(&image->shape))
    return TRUE;
  tfl_import_fail(self, QC_ERROR_UNSUPPORTED, "it is not over an image of a fixed size");
  return FALSE;
}

/* Older converters write a dilated convolution as a plain one between this and the next. */
static QcValue *
import_space_to_batch(TflImport *self)
{
  QcValue *value = tfl_import_input(self, 0);
  gint64 block[2 * QC_MAX_RANK], borders[2 * QC_MAX_RANK];

  if (!read_block(self, value, block, borders))
    return value;

  const gint64 pads[] = {0, borders[0], borders[2], 0, 0, borders[1], borders[3], 0};
  value = tfl_import_apply(self, "Pad", value, tfl_import_ints(self, pads, G_N_ELEMENTS(pads)));
  const gint64 *dims = value->shape.dims;
  gint64 height = dims[1] / block[0], width = dims[2] / block[1], channels = dims[3];
  value = tfl_import_reshape(self, value,
                             &(QcShape){6, {dims[0], height, block[0], width, block[1], channels}});
  value = tfl_import_transpose(self, value, (gint64[]){2, 4, 0, 1, 3, 5}, 6);
  return tfl_import_reshape(self, value, &(QcShape){4, {-1, height, width, channels}});
}

static QcValue *
import_batch_to_space(TflImport *self)
{
  QcValue *value = tfl_import_input(self, 0);
  gint64 block[2 * QC_MAX_RANK], crops[2 * QC_MAX_RANK];

  if (!read_block(self, value, block, crops))
    return value;

  const gint64 *dims = value->shape.dims;
  gint64 height = dims[1] * block[0], width = dims[2] * block[1];
  value = tfl_import_reshape(self, value,
                             &(QcShape){6, {block[0], block[1], -1, dims[1], dims[2], dims[3]}});
  value = tfl_import_transpose(self, value, (gint64[]){2, 3, 0, 4, 1, 5}, 6);
  value = tfl_import_reshape(self, value, &(QcShape){4, {-1, height, width, dims[3]}});
  value = tfl_import_slice(self, value, 1, crops[0], height - crops[1]);
  return tfl_import_slice(self, value, 2, crops[2], width - crops[3]);
}

const TflImportRule tfl_import_shape_rules[] = {
    {import_reshape, TFL_RESHAPE, .need = TFL_WORKS_AS_STORED},
    {import_squeeze, TFL_SQUEEZE, .need = TFL_WORKS_AS_STORED},
    {import_expand_dims, TFL_EXPAND_DIMS, .need = TFL_WORKS_AS_STORED},
    {import_transpose, TFL_TRANSPOSE, .need = TFL_WORKS_AS_STORED},
    {import_concatenation, TFL_CONCATENATION, .need = TFL_WORKS_EITHER_WAY},
    {import_pack, TFL_PACK, .need = TFL_WORKS_AS_STORED},
    {import_unpack, TFL_UNPACK, .need = TFL_WORKS_AS_STORED},
    {import_split, TFL_SPLIT, .need = TFL_WORKS_EITHER_WAY},
    {import_split, TFL_SPLIT_V, .need = TFL_WORKS_EITHER_WAY},
    {import_slice, TFL_SLICE, .need = TFL_WORKS_EITHER_WAY},
    {import_strided_slice, TFL_STRIDED_SLICE, .need = TFL_WORKS_EITHER_WAY},
    {import_pad, TFL_PAD, .need = TFL_WORKS_EITHER_WAY},
    {import_pad, TFL_PADV2, .need = TFL_WORKS_EITHER_WAY},
    {import_pad, TFL_MIRROR_PAD, .need = TFL_WORKS_EITHER_WAY},
    {import_gather, TFL_GATHER, .need = TFL_WORKS_AS_STORED},
    {import_gather, TFL_GATHER_ND, .need = TFL_WORKS_AS_STORED},
    {import_repetition, TFL_TILE, .need = TFL_WORKS_AS_STORED},
    {import_repetition, TFL_BROADCAST_TO, .need = TFL_WORKS_AS_STORED},
    {import_repetition, TFL_FILL, .need = TFL_WORKS_AS_STORED},
    {import_range, TFL_RANGE, .need = TFL_WORKS_AS_STORED},
    {import_shape, TFL_SHAPE, .need = TFL_WORKS_AS_STORED},
    {import_blocks, TFL_DEPTH_TO_SPACE, .need = TFL_WORKS_CHANNELS_FIRST},
    {import_blocks, TFL_SPACE_TO_DEPTH, .need = TFL_WORKS_CHANNELS_FIRST},
    {import_space_to_batch, TFL_SPACE_TO_BATCH_ND, .need = TFL_WORKS_AS_STORED},
    {import_batch_to_space, TFL_BATCH_TO_SPACE_ND, .need = TFL_WORKS_AS_STORED},
    {0},
};
