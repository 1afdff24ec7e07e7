#include "results/decoders/qc-probe.h"

#include "base/qc-tensor-info-private.h"
#include "model/qc-session.h"
#include "results/qc-results-private.h"

/* Divisible by every stride in use, and small enough to be quick. */
#define FREE_SIDE 256
#define FREE_CHANNELS 3

static gint64
choose_side(QcModel *model, const char *key)
{
  QcPreprocess *preprocess = qc_model_get_preprocess(model);
  g_autofree char *stored = preprocess ? qc_preprocess_get(preprocess, key) : NULL;
  gint64 side = stored ? g_ascii_strtoll(stored, NULL, 10) : 0;

  return side > 0 ? side : FREE_SIDE;
}

static QcShape
choose_input_shape(QcModel *model, const QcTensorInfo *input)
{
  gsize rank;
  const gint64 *dims = qc_tensor_info_get_dims(input, &rank);
  int height_axis = qc_find_height_axis(dims, rank, qc_tensor_info_get_layout(input));
  QcShape shape = {.rank = rank};

  for (int axis = 0; axis < shape.rank; axis++)
    if (dims[axis] != QC_DYNAMIC)
      shape.dims[axis] = dims[axis];
    else if (axis == 0)
      shape.dims[axis] = 1;
    else if (axis == height_axis)
      shape.dims[axis] = choose_side(model, "height");
    else if (axis == height_axis + 1)
      shape.dims[axis] = choose_side(model, "width");
    else
      shape.dims[axis] = FREE_CHANNELS;
  return shape;
}

void
qc_probe_input_size(QcModel *model, int *width, int *height)
{
  const QcTensorInfo *input = qc_model_get_input(model, 0);

  *width = *height = 1;
  if (!input)
    return;

  QcShape shape = choose_input_shape(model, input);
  int axis = qc_find_height_axis(shape.dims, shape.rank, qc_tensor_info_get_layout(input));
  if (axis >= 0) {
    *height = CLAMP(shape.dims[axis], 1, G_MAXUINT16);
    *width = CLAMP(shape.dims[axis + 1], 1, G_MAXUINT16);
  }
}

/* Empty if the model cannot run. Whoever runs it for real will then report why. */
static GPtrArray *
run_on_zeros(QcModel *model)
{
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);
  GPtrArray *floats = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);

  for (guint i = 0; i < qc_model_get_n_inputs(model); i++) {
    const QcTensorInfo *input = qc_model_get_input(model, i);
    QcShape shape = choose_input_shape(model, input);
    QcTensor *zeros = qc_tensor_alloc(qc_tensor_info_get_dtype(input), &shape, NULL);

    if (!zeros)
      return floats;
    g_ptr_array_add(inputs, zeros);
  }

  g_autoptr(QcSession) session = qc_session_new(model, "cpu", 1, NULL);
  g_autoptr(GPtrArray) outputs =
      session ? qc_session_run(session, (QcTensor **)inputs->pdata, inputs->len, NULL) : NULL;
  for (guint i = 0; outputs && i < outputs->len; i++) {
    QcTensor *output = qc_tensor_as_floats(outputs->pdata[i], NULL);

    if (!output)
      break;
    g_ptr_array_add(floats, output);
  }
  return floats;
}

QcTensor *
qc_probe_output(QcModel *model, guint index)
{
  GObject *owner = G_OBJECT(model);
  GQuark key = g_quark_from_static_string("qc-probe-outputs");

  if (!g_object_get_qdata(owner, key)) {
    GPtrArray *fresh = run_on_zeros(model);

    /* Another thread may have been quicker. */
    if (!g_object_replace_qdata(owner, key, NULL, fresh, (GDestroyNotify)g_ptr_array_unref, NULL))
      g_ptr_array_unref(fresh);
  }

  const GPtrArray *outputs = g_object_get_qdata(owner, key);
  return index < outputs->len ? outputs->pdata[index] : NULL;
}

QcShape
qc_probe_output_shape(QcModel *model, guint index)
{
  const QcTensorInfo *output = qc_model_get_output(model, index);
  QcShape shape = {0};
  gsize rank;

  if (!output)
    return shape;

  const gint64 *dims = qc_tensor_info_get_dims(output, &rank);
  for (; shape.rank < (int)rank; shape.rank++)
    shape.dims[shape.rank] = dims[shape.rank];
  if (shape.rank > 1 && shape.dims[0] == QC_DYNAMIC)
    shape.dims[0] = 1;

  gboolean known = shape.rank > 0 && qc_shape_is_static(&shape);
  const QcTensor *probed = known ? NULL : qc_probe_output(model, index);
  if (probed)
    shape = *qc_tensor_shape(probed);

  /* A model with a fixed batch is still run on one sample at a time. A clip's frames are not. */
  const QcTensorInfo *input = qc_model_get_input(model, 0);
  const gint64 *input_dims = input ? qc_tensor_info_get_dims(input, &rank) : NULL;
  if (input && rank > 1 && shape.rank > 1 && shape.dims[0] == input_dims[0] &&
      !qc_tensor_info_has_no_batch_axis(input))
    shape.dims[0] = 1;
  return shape;
}
