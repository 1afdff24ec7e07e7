/* Sizes for inputs that the file leaves free. */
#include "base/qc-error.h"
#include "base/qc-tensor-info-private.h"
#include "base/qc-text.h"
#include "calibrate/qc-statistics-private.h"
#include "graph/ops/qc-ops.h"
#include "graph/qc-batch-axis.h"
#include "graph/qc-passes.h"
#include "model/qc-model-private.h"

void
qc_model_mark_batch_axes(QcModel *self)
{
  for (guint port = 0; port < self->inputs->len; port++)
    if (!qc_graph_has_batch_axis(self->graph, self->graph->inputs->pdata[port]))
      qc_tensor_info_set_no_batch_axis(self->inputs->pdata[port]);
}

/* `item` is a shape for input number `position`, or a name, a colon and a shape. */
static gboolean
fix_input(QcGraph *graph, guint position, const char *item, GError **error)
{
  const char *colon = strrchr(item, ':');
  g_autofree char *name = colon ? g_strndup(item, colon - item) : NULL;
  QcShape shape;

  if (name && !g_ptr_array_find(graph->inputs, qc_graph_find_value(graph, name), &position))
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "there is no input named '%s'", name);
  if (position >= graph->inputs->len)
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "there are more shapes than its %u inputs",
                   graph->inputs->len);
  if (!qc_shape_parse(&shape, colon ? colon + 1 : item, error))
    return FALSE;

  QcValue *input = graph->inputs->pdata[position];
  if (!qc_shape_fits(&shape, &input->shape)) {
    g_autofree char *declared = qc_shape_to_string(&input->shape);
    return qc_fail(error, QC_ERROR_MISMATCH, "%s does not fit input '%s', which is %s", item,
                   input->name, declared);
  }
  input->shape = shape;
  return TRUE;
}

/**
 * qc_model_with_input_shape:
 * @self: a model
 * @shapes: such as "1x3x48x192"; for several inputs, one each with commas, or "name:shape"
 * @error: return location for an error
 *
 * Chooses the size that images are brought to, and that benchmarks run at. An export keeps the
 * sizes that the file had.
 *
 * Returns: (transfer full): a model whose inputs and outputs report those sizes
 */
QcModel *
qc_model_with_input_shape(QcModel *self, const char *shapes, GError **error)
{
  g_return_val_if_fail(QC_IS_MODEL(self) && shapes != NULL, NULL);

  g_autoptr(QcGraph) graph = qc_graph_copy(self->graph);
  g_auto(GStrv) items = qc_split_list(shapes);
  gboolean valid = TRUE;

  for (guint i = 0; valid && items[i]; i++)
    valid = fix_input(graph, i, items[i], error);
  if (!valid || !qc_graph_infer_shapes(graph, error)) {
    g_prefix_error(error, "%s: input-shape: ", self->name);
    return NULL;
  }
  qc_graph_infer_layouts(graph);

  QcModel *model = qc_model_derive(self);
  g_ptr_array_unref(model->inputs);
  g_ptr_array_unref(model->outputs);
  model->inputs = qc_describe_ports(graph->inputs);
  model->outputs = qc_describe_ports(graph->outputs);
  qc_model_mark_batch_axes(model);
  return model;
}

static gint64
stored_size(QcModel *self, char letter)
{
  g_autofree char *size =
      self->preprocess && (letter == 'H' || letter == 'W')
          ? qc_preprocess_get(self->preprocess, letter == 'H' ? "height" : "width")
          : NULL;

  return size ? g_ascii_strtoll(size, NULL, 10) : 0;
}

static gint64
choose_size(QcModel *self, guint port, const QcValue *input, const QcShape *given, int axis)
{
  const QcShape *seen =
      self->statistics ? &g_array_index(self->statistics->input_shapes, QcShape, port) : NULL;

  if (axis < input->shape.rank && input->shape.dims[axis] >= 0)
    return input->shape.dims[axis];
  if (axis == 0 && (input->layout[0] == 'N' || input->layout[0] == '\0'))
    return 1;
  if (given->dims[axis] >= 0)
    return given->dims[axis];
  return seen && axis < seen->rank ? seen->dims[axis] : stored_size(self, input->layout[axis]);
}

QcShape *
qc_model_choose_shapes(QcModel *self, const QcGraph *graph, gint64 fallback, GError **error)
{
  g_autofree QcShape *shapes = g_new0(QcShape, graph->inputs->len + 1);

  for (guint port = 0; port < graph->inputs->len; port++) {
    const QcValue *input = graph->inputs->pdata[port];
    QcShape *shape = &shapes[port];
    gsize rank;
    const gint64 *dims = qc_tensor_info_get_dims(self->inputs->pdata[port], &rank);
    gboolean known = rank > 0 || input->shape.rank == 0;

    shape->rank = rank;
    memcpy(shape->dims, dims, rank * sizeof(gint64));
    for (int axis = 0; axis < shape->rank; axis++) {
      gint64 size = choose_size(self, port, input, shape, axis);
      shape->dims[axis] = size > 0 ? size : fallback;
      known &= shape->dims[axis] > 0;
    }
    if (!known) {
      g_autofree char *declared = qc_shape_to_string(&input->shape);
      g_set_error(error, QC_ERROR, QC_ERROR_INVALID_OPTION,
                  "%s: input '%s' has no fixed size (%s); set input-shape, as in 1x3x224x224",
                  self->name, input->name, declared);
      return NULL;
    }
  }
  return g_steal_pointer(&shapes);
}
