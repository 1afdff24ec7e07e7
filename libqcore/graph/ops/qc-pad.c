#include "graph/ops/qc-ops.h"

typedef enum {
  PAD_CONSTANT,
  PAD_REFLECT,
  PAD_EDGE,
  PAD_WRAP,
} Mode;

static const char *const mode_names[] = {"constant", "reflect", "edge", "wrap", NULL};

gboolean
qc_node_read_pads(const QcNode *node, QcInts *pads, GError **error)
{
  int rank = node->inputs[0]->shape.rank;
  QcInts listed, axes;

  if (!qc_node_input(node, 1))
    return qc_invalid(error, "its pads are missing");
  if (!qc_node_read_ints(node, 1, &listed, error) ||
      !qc_node_read_axes(node, 3, rank, &axes, error))
    return FALSE;
  qc_ints_default_to_range(&axes, rank);
  *pads = (QcInts){.count = 2 * rank, .known = listed.known && axes.known};
  if (!axes.known) {
    qc_fill(pads->items, &(gint64){QC_UNKNOWN}, sizeof(gint64), pads->count);
    return TRUE;
  }
  if (!qc_check_vector(node, 1, 2 * axes.count, error))
    return FALSE;
  for (int i = 0; i < 2 * axes.count; i++) {
    gint64 pad = listed.items[i];
    if (!qc_is_unknown(pad) && (pad < -QC_MAX_SIZE || pad > QC_MAX_SIZE))
      return qc_invalid(error, "a pad cannot be %" G_GINT64_FORMAT, pad);
    pads->items[i / axes.count * rank + axes.items[i % axes.count]] = pad;
  }
  return TRUE;
}

static gboolean
infer_pad(QcNode *node, GError **error)
{
  QcShape shape = node->inputs[0]->shape;
  QcInts pads;
  int mode;

  if (!qc_node_read_choice(node, "mode", mode_names, &mode, error) ||
      !qc_node_read_pads(node, &pads, error) || !qc_check_scalar(node, 2, error) ||
      !qc_check_dtype(node, 2, node->inputs[0]->dtype, error))
    return FALSE;
  for (int axis = 0; axis < shape.rank; axis++) {
    gint64 before = pads.items[axis], after = pads.items[shape.rank + axis];
    gint64 *size = &shape.dims[axis];

    if (*size < 0 || qc_is_unknown(before) || qc_is_unknown(after)) {
      *size = QC_DYNAMIC;
      continue;
    }
    gint64 kept = *size + MIN(before, 0) + MIN(after, 0);
    *size += before + after;
    if (*size < 0 || (*size > 0 && kept <= 0 && mode != PAD_CONSTANT))
      return qc_invalid(error, "nothing is left of axis %d to pad", axis);
  }
  node->outputs[0]->shape = shape;
  return TRUE;
}

/* Where a position outside [0, size) takes its element from; -1 for the constant. */
static gint64
find_source(Mode mode, gint64 position, gint64 size)
{
  if (position >= 0 && position < size)
    return position;
  if (mode == PAD_CONSTANT)
    return -1;
  if (mode == PAD_EDGE || size == 1)
    return CLAMP(position, 0, size - 1);

  gint64 period = mode == PAD_WRAP ? size : 2 * (size - 1);
  gint64 phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

typedef struct {
  const QcArray *input, *output;
  Mode mode;
  QcInts pads;
  gconstpointer constant;
} Padding;

/* Fills the block of the axes from `axis` on. Negative pads crop first. */
static void
pad_block(const Padding *padding, int axis, char *to, const char *from)
{
  const QcShape *in = &padding->input->shape, *out = &padding->output->shape;
  gint64 item = qc_dtype_size(padding->input->dtype);
  gint64 before = padding->pads.items[axis], after = padding->pads.items[in->rank + axis];
  gint64 kept = in->dims[axis] + MIN(before, 0) + MIN(after, 0);
  gint64 in_stride = qc_shape_product(in, axis + 1, in->rank) * item;
  gint64 out_count = qc_shape_product(out, axis + 1, out->rank);

  for (gint64 i = 0; i < out->dims[axis]; i++) {
    gint64 source = find_source(padding->mode, i - MAX(before, 0), kept);
    char *target = to + i * out_count * item;

    if (source < 0) {
      qc_fill(target, padding->constant, item, out_count);
    } else if (axis + 1 < in->rank) {
      pad_block(padding, axis + 1, target, from + (source - MIN(before, 0)) * in_stride);
    } else {
      gint64 run = i == MAX(before, 0) ? kept : 1;
      memcpy(target, from + (source - MIN(before, 0)) * item, run * item);
      i += run - 1;
    }
  }
}

static gboolean
run_pad(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  Padding padding = {inputs, outputs, .constant = &(gint64){0}};
  int mode;

  if (!qc_node_read_choice(node, "mode", mode_names, &mode, error) ||
      !qc_node_read_pads(node, &padding.pads, error))
    return FALSE;
  padding.mode = mode;
  if (qc_node_input(node, 2))
    padding.constant = inputs[2].data;
  if (inputs->shape.rank == 0)
    qc_fill(outputs->data, inputs->data, qc_dtype_size(inputs->dtype), 1);
  else
    pad_block(&padding, 0, outputs->data, inputs->data);
  return TRUE;
}

static QcAxisLink
link_pad(const QcNode *node, guint input, int axis)
{
  QcInts pads;

  if (input > 0 || !qc_node_read_pads(node, &pads, NULL))
    return QC_NO_LINK;
  return (QcAxisLink){axis, pads.items[axis] != 0 || pads.items[pads.count / 2 + axis] != 0};
}

static void
permute_pad(QcGraph *graph, QcNode *node, const int *place)
{
  int rank = node->inputs[0]->shape.rank;
  gint64 moved[2 * QC_MAX_RANK];
  QcInts pads = {0};

  qc_node_read_pads(node, &pads, NULL);
  for (int i = 0; i < 2 * rank; i++)
    moved[i / rank * rank + place[i % rank]] = pads.items[i];
  qc_node_trim_inputs(node, 3);
  qc_node_feed_ints(graph, node, 1, "pads", moved, 2 * rank);
}

static gboolean
upgrade_pad(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  qc_node_move_ints_to_input(graph, node, "pads", 1);
  qc_node_move_float_to_input(graph, node, "value", 2);
  return TRUE;
}

const QcOp qc_pad_ops[] = {
    {"Pad", QC_OP_GENERIC, infer_pad, run_pad, QC_INPUTS(1, 4), .upgrade = upgrade_pad,
     .link = link_pad, .permute = permute_pad},
    {0},
};
