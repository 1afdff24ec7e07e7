#include "model/formats/qc-formats.h"

#include "base/qc-error.h"
#include "base/qc-file.h"
#include "equalize/qc-gains.h"
#include "model/formats/qc-centring.h"
#include "model/qc-model-private.h"
#include "model/qc-quantizer-private.h"

G_DEFINE_ABSTRACT_TYPE(QcScalesExporter, qc_scales_exporter, QC_TYPE_EXPORTER)

gboolean
qc_scheme_needs_own_float_model(const QcScheme *scheme)
{
  return scheme->tuned || scheme->rewrites_float_model;
}

gboolean
qc_port_has_activation_scale(const QcPortConfig *port)
{
  return port && port->state != QC_PORT_STATE_FLOAT &&
         (port->role == QC_PORT_ROLE_INPUT || port->role == QC_PORT_ROLE_OUTPUT);
}

const char *
qc_port_lacks_int8(const QcPortConfig *port, gboolean symmetric)
{
  const QcGrid *grid = &port->grid;
  gboolean is_activation = qc_port_has_activation_scale(port);

  if (port->state == QC_PORT_STATE_FLOAT || port->role == QC_PORT_ROLE_BIAS)
    return NULL;
  if (qc_grid_dtype(grid) != QC_DTYPE_INT8 || (symmetric && !grid->symmetric))
    return symmetric ? "symmetric int8" : "int8";
  return is_activation && grid->per_channel ? "one scale for each activation" : NULL;
}

const QcNodeScheme *
qc_scheme_find_fused_end(const QcScheme *scheme, const QcNode *node)
{
  const QcValue *output = node->outputs[0];
  const QcNode *next = output && output->consumers->len ? output->consumers->pdata[0] : NULL;

  if (!next || !scheme->nodes[next->id].fused)
    return &scheme->nodes[node->id];
  return &scheme->nodes[qc_fusion_get_result(scheme->fusion, next)->producer->id];
}

static gboolean
check_ports(QcScalesExporter *self, const QcScheme *scheme, GError **error)
{
  const QcScalesExporterClass *klass = QC_SCALES_EXPORTER_GET_CLASS(self);
  gboolean has_activations = FALSE;

  if (!klass->find_lack)
    return TRUE;
  for (guint i = 0; i < scheme->ports->len; i++)
    has_activations |= qc_port_has_activation_scale(scheme->ports->pdata[i]);
  if (!has_activations)
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "this format needs quantized activations, and there are none; calibrate, and "
                   "set platform=%s without weights-only",
                   klass->platform);

  for (guint i = 0; i < scheme->ports->len; i++) {
    QcPortConfig *port = scheme->ports->pdata[i];
    const char *lack = port->value ? klass->find_lack(scheme, port) : NULL;
    if (lack)
      return qc_fail(error, QC_ERROR_MISMATCH,
                     "this format needs %s, which platform %s does not give at tensor '%s'; set "
                     "platform=%s",
                     lack, scheme->platform_name, port->value->name, klass->platform);
  }
  return TRUE;
}

static gboolean
render(QcScalesExporter *self, QcModel *model, const char *path, GString *contents, GError **error)
{
  const QcScheme *scheme = qc_model_get_scheme(model);

  if (!scheme)
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "this format holds scales, so quantize the model first");
  return check_ports(self, scheme, error) &&
         QC_SCALES_EXPORTER_GET_CLASS(self)->render(self, scheme, path, contents, error);
}

/* Tuning and gains change the weights, so the user's own float model no longer fits the scales. */
static gboolean
check_weights_unchanged(QcModel *model, GError **error)
{
  if (model->scheme && model->scheme->tuned)
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "this format holds only scales, but tuning changed the weights too; set "
                   "effort=fast, or format=onnx, or write the model too with config-location");
  if (qc_graph_has_gains(model->graph))
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "this format holds only scales, but equalization changed the weights too; "
                   "set effort=fast, and start from the float model");
  return TRUE;
}

/* With the weights that quantization leaves, the target's own rounding gives the same integers, and
 * the corrected biases stay right even in a layer that it runs in float. */
static gboolean
write_float_model(const QcScalesExporterClass *klass, QcModel *model, const char *location,
                  GError **error)
{
  if (!model->scheme || !qc_scheme_needs_own_float_model(model->scheme))
    return qc_model_write_float_onnx(model, location, error);

  g_autoptr(QcGraph) graph = qc_scheme_dequantize(model->scheme, error);
  if (!graph || (klass->centres && !qc_graph_centre_activations(graph, model->scheme, error)))
    return FALSE;
  return qc_model_write_onnx(model, graph, location, error);
}

static gboolean
write_scales(QcExporter *self, QcModel *quantized, const char *location,
             const char *config_location, GError **error)
{
  const QcScalesExporterClass *klass = QC_SCALES_EXPORTER_GET_CLASS(self);
  gboolean is_usual =
      quantized->scheme && g_strcmp0(quantized->scheme->platform_name, klass->platform) == 0;
  const char *platform = is_usual && config_location ? klass->platform_with_float_model : NULL;
  const char *path = config_location ? config_location : location;
  g_autoptr(GString) contents = g_string_new(NULL);
  g_autoptr(QcModel) model =
      qc_model_requantize_for_table(quantized, config_location != NULL, platform, error);

  if (!model || (!config_location && !check_weights_unchanged(model, error)) ||
      !render(QC_SCALES_EXPORTER(self), model, path, contents, error)) {
    g_prefix_error(error, "%s: ", path);
    return FALSE;
  }

  /* The scales appear only once the model that they belong to has. */
  g_autoptr(QcOutput) output = qc_output_open(path, error);
  if (!output || !qc_output_append(output, contents->str, contents->len, error))
    return FALSE;
  if (config_location && !write_float_model(klass, model, location, error))
    return FALSE;
  return qc_output_commit(output, error);
}

static const char *
get_platform(QcExporter *self)
{
  return QC_SCALES_EXPORTER_GET_CLASS(self)->platform;
}

static void
qc_scales_exporter_class_init(QcScalesExporterClass *klass)
{
  QC_EXPORTER_CLASS(klass)->write = write_scales;
  QC_EXPORTER_CLASS(klass)->get_platform = get_platform;
}

static void
qc_scales_exporter_init(QcScalesExporter *self)
{
}
