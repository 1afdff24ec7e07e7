#include "targets.h"

#include "graph/qc-op.h"
#include "graph/qc-passes.h"
#include "model/qc-model-graph.h"

#define FREE_SIZE 2
/* Larger models are planned but not run: they would be slow by right. */
#define MAX_ELEMENTS_TO_RUN 20000

static QcShape *
choose_shapes(const QcGraph *graph)
{
  QcShape *shapes = g_new0(QcShape, graph->inputs->len + 1);

  for (guint port = 0; port < graph->inputs->len; port++) {
    const QcShape *declared = &((QcValue *)graph->inputs->pdata[port])->shape;
    shapes[port].rank = MAX(declared->rank, 0);
    for (int axis = 0; axis < declared->rank; axis++)
      shapes[port].dims[axis] = declared->dims[axis] < 0 ? FREE_SIZE : declared->dims[axis];
  }
  return shapes;
}

static gboolean
is_small(const QcGraph *graph)
{
  double elements = 0;

  for (guint i = 0; i < graph->values->len; i++)
    elements += (double)qc_shape_count(&((QcValue *)graph->values->pdata[i])->shape);
  return elements <= MAX_ELEMENTS_TO_RUN;
}

/* Empty for a model that is too large to run. */
static GPtrArray *
make_inputs(QcModel *model, GError **error)
{
  const QcGraph *graph = qc_model_get_graph(model);
  g_autofree QcShape *shapes = choose_shapes(graph);
  g_autoptr(QcGraph) fixed = qc_graph_specialize(graph, shapes, error);

  if (!fixed)
    return NULL;
  GPtrArray *inputs = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);
  for (guint port = 0; port < graph->inputs->len && is_small(fixed); port++) {
    QcDType dtype = ((QcValue *)graph->inputs->pdata[port])->dtype;
    QcTensor *tensor = qc_tensor_alloc(dtype, &shapes[port], NULL);
    float *values = qc_tensor_array(tensor).data;
    for (gint64 i = 0; dtype == QC_DTYPE_FLOAT32 && i < qc_shape_count(&shapes[port]); i++)
      values[i] = (float)(i % 7) / 3 - 0.9F;
    g_ptr_array_add(inputs, tensor);
  }
  return inputs;
}

static gboolean
run(QcModel *model, GError **error)
{
  g_autoptr(GPtrArray) inputs = make_inputs(model, error);

  if (!inputs || inputs->len == 0)
    return inputs != NULL;
  g_autoptr(QcSession) session = qc_session_new(model, "cpu", 1, error);
  g_autoptr(GPtrArray) outputs =
      session ? qc_session_run(session, (QcTensor **)inputs->pdata, inputs->len, error) : NULL;
  return outputs != NULL;
}

/* Whatever we write, we must be able to read. */
static QcModel *
export_and_reload(QcModel *model, GError **error)
{
  g_autoptr(QcExporter) exporter = qc_exporter_find("onnx", NULL, NULL);
  g_autoptr(GError) refusal = NULL;

  if (!qc_exporter_write(exporter, model, "export.onnx", NULL, error))
    return NULL;
  QcModel *again = qc_model_load("export.onnx", &refusal);
  g_assert_no_error(refusal);
  return again;
}

gboolean
use_quantizer(QcQuantizer *quantizer, QcModel *model, GError **error)
{
  g_autoptr(QcModel) quantized = qc_quantizer_run(quantizer, model, error);
  g_autoptr(QcModel) reloaded = quantized ? export_and_reload(quantized, error) : NULL;

  return reloaded && run(reloaded, error);
}

static gboolean
quantize(QcModel *model, GError **error)
{
  g_autoptr(GPtrArray) inputs = make_inputs(model, error);

  if (!inputs || inputs->len == 0)
    return inputs != NULL;
  g_autoptr(QcCalibrator) calibrator = qc_calibrator_new(model, "cpu", 1, QC_NEEDS_USUAL, error);
  if (!calibrator ||
      !qc_calibrator_push(calibrator, (QcTensor **)inputs->pdata, inputs->len, NULL, error))
    return FALSE;

  g_autoptr(QcModel) calibrated = qc_calibrator_snapshot(calibrator, NULL, error);
  /* The searches of other methods would take most of the time. */
  g_autoptr(QcQuantizer) quantizer = g_object_new(QC_TYPE_QUANTIZER, "method", "minmax", NULL);
  return calibrated && use_quantizer(quantizer, calibrated, error);
}

static gboolean
has_layers(const QcGraph *graph)
{
  for (guint i = 0; i < graph->nodes->len; i++) {
    QcOpKind kind = ((QcNode *)graph->nodes->pdata[i])->op->kind;
    if (kind == QC_OP_CONV || kind == QC_OP_CONV_TRANSPOSE || kind == QC_OP_GEMM ||
        kind == QC_OP_MATMUL)
      return TRUE;
  }
  return FALSE;
}

/* It may be refused. If it is written, it must be readable. */
static void
try_litert(QcModel *model)
{
  g_autoptr(GPtrArray) inputs = make_inputs(model, NULL);
  g_autoptr(QcExporter) exporter = qc_exporter_find("tflite", NULL, NULL);
  g_autoptr(GError) refusal = NULL;

  qc_exporter_set_option(exporter, "io", qc_model_is_quantized(model) ? "int8" : "float", NULL);
  if (!inputs || inputs->len == 0 ||
      !qc_exporter_write(exporter, model, "export.tflite", NULL, NULL))
    return;
  g_autoptr(QcModel) again = qc_model_load("export.tflite", &refusal);
  g_assert_no_error(refusal);
}

gboolean
use_model(QcModel *model, GError **error)
{
  g_autofree char *description = qc_model_describe(model, error);
  g_autoptr(QcModel) reloaded = description ? export_and_reload(model, error) : NULL;

  if (reloaded)
    try_litert(model);
  return reloaded && run(model, error) &&
         (qc_model_is_quantized(model) || !has_layers(qc_model_get_graph(model)) ||
          quantize(model, error));
}
