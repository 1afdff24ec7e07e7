/* The table that ncnn2int8 reads: reciprocals of scales, by the names of ncnn's layers. */
#include "base/qc-error.h"
#include "base/qc-file.h"
#include "base/qc-properties.h"
#include "model/formats/qc-centring.h"
#include "model/formats/qc-formats.h"
#include "model/formats/qc-ncnn-param.h"
#include "model/qc-model-private.h"
#include "qgraph/qc-layer.h"

#define WEIGHT_SUFFIX "_param_0"
#define LONGEST_KEY 255

struct _QcNcnnExporter {
  QcScalesExporter parent;
  char *param;
};

G_DEFINE_FINAL_TYPE(QcNcnnExporter, qc_ncnn_exporter, QC_TYPE_SCALES_EXPORTER)

static const char *
find_lack(const QcScheme *scheme, QcPortConfig *port)
{
  if (port->state == QC_PORT_STATE_FLOAT || port->role == QC_PORT_ROLE_BIAS)
    return NULL;
  if (qc_port_lacks_int8(port, TRUE))
    return qc_port_lacks_int8(port, TRUE);

  const QcNodeScheme *node = &scheme->nodes[port->node->id];
  if (port->role == QC_PORT_ROLE_OUTPUT || !qc_op_has_weights(port->node->op) ||
      port->node->op->kind == QC_OP_CONV_TRANSPOSE)
    return "float everywhere but at the inputs of Conv and Gemm";
  if (node->inputs[0]->state == QC_PORT_STATE_FLOAT ||
      node->inputs[1]->state == QC_PORT_STATE_FLOAT)
    return "a layer's input and weights to be quantized together";
  return NULL;
}

static gboolean
check(QcExporter *exporter, QcModel *model, const char *location, const char *config_location,
      GError **error)
{
  const char *param = QC_NCNN_EXPORTER(exporter)->param;

  if (!param)
    return TRUE;
  if (qc_file_is_same(param, location) ||
      (config_location && qc_file_is_same(param, config_location)))
    return qc_fail(error, QC_ERROR_MISMATCH, "%s: is also an input; choose another output", param);

  const QcScheme *scheme = qc_model_get_scheme(model);
  g_autoptr(QcNcnnParam) layers =
      qc_ncnn_param_match(param, scheme ? scheme->graph : model->graph, error);
  if (layers && g_hash_table_size(layers->names) == 0)
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "%s: has none of the layers of %s; give the .ncnn.param file that was "
                   "converted from it",
                   param, qc_model_get_name(model));
  return layers != NULL;
}

static const char *
find_key(QcNcnnExporter *self, const QcNcnnParam *layers, const QcNode *node, GError **error)
{
  const char *key = layers ? g_hash_table_lookup(layers->names, node) : node->name;

  if (!key)
    g_set_error(error, QC_ERROR, QC_ERROR_MISMATCH,
                "%s has no layer for node '%s'; convert this very model, or put the node in "
                "keep-float",
                self->param, node->name);
  else if (strpbrk(key, " \t\r\n") || strstr(key, "_param_") ||
           strlen(key) + strlen(WEIGHT_SUFFIX) > LONGEST_KEY)
    g_set_error(error, QC_ERROR, QC_ERROR_UNSUPPORTED,
                "ncnn cannot read '%s' as a key, which must be short and have no space or "
                "'_param_'; convert with pnnx, and set option 'param' to its .ncnn.param file",
                key);
  else
    return key;
  return NULL;
}

static void
append_reciprocal(GString *text, float scale)
{
  char number[G_ASCII_DTOSTR_BUF_SIZE];

  g_string_append_printf(text, "%s ", g_ascii_formatd(number, sizeof number, "%.7g", 1.0 / scale));
}

/* A grouped convolution has a scale for each group, so its channels share their widest. */
static void
append_weight_scales(GString *text, const QcPortConfig *weights, float factor)
{
  QcLayer layer;

  qc_layer_describe(weights->node, &layer);
  gint64 sharing = layer.groups > 1 ? layer.n_outputs / layer.groups : 1;
  for (gint64 first = 0; first < layer.n_outputs; first += sharing) {
    float scale = 0;
    for (gint64 channel = first; channel < first + sharing; channel++)
      scale = MAX(scale, weights->scales[channel % weights->n_scales]);
    append_reciprocal(text, scale * factor);
  }
}

static gboolean
render(QcScalesExporter *exporter, const QcScheme *scheme, const char *path, GString *text,
       GError **error)
{
  QcNcnnExporter *self = QC_NCNN_EXPORTER(exporter);
  g_autoptr(QcNcnnParam) layers =
      self->param ? qc_ncnn_param_match(self->param, scheme->graph, error) : NULL;
  g_autoptr(GString) inputs = g_string_new(NULL);
  gboolean centres = qc_scheme_needs_own_float_model(scheme);

  if (self->param && !layers)
    return FALSE;
  for (guint i = 0; i < scheme->ports->len; i++) {
    const QcPortConfig *port = scheme->ports->pdata[i];
    if (port->role != QC_PORT_ROLE_WEIGHT || port->state == QC_PORT_STATE_FLOAT)
      continue;
    const char *key = find_key(self, layers, port->node, error);
    if (!key)
      return FALSE;
    g_string_append_printf(text, "%s" WEIGHT_SUFFIX " ", key);
    append_weight_scales(text, port,
                         centres ? qc_scheme_get_centring_factor(scheme, port->node) : 1);
    g_string_append_c(text, '\n');
    g_string_append_printf(inputs, "%s ", key);
    const QcPortConfig *input = qc_port_config_root(scheme->nodes[port->node->id].inputs[0]);
    gboolean is_centred = centres && qc_scheme_get_centring_gain(scheme, port->node->inputs[0]) > 0;
    append_reciprocal(inputs, is_centred ? 1 : input->scales[0]);
    g_string_append_c(inputs, '\n');
  }
  g_string_append(text, inputs->str);
  if (!layers) {
    qc_exporter_warn(
        QC_EXPORTER(self),
        "the table's keys are ONNX node names, which pnnx does not keep, and its scales "
        "are for the weights that 'qcore convert' writes; convert that model, and set "
        "option 'param' to its .param file");
  } else if (layers->always_quantized) {
    g_autofree char *message =
        g_strdup_printf("%s: ncnn2int8 quantizes layers such as %s with scales of its own, "
                        "whatever the table and keep-float say",
                        self->param, layers->always_quantized);
    qc_exporter_warn(QC_EXPORTER(self), message);
  }
  return TRUE;
}

static const char *
get_extension(QcExporter *self)
{
  return ".table";
}

static void
finalize(GObject *object)
{
  g_free(QC_NCNN_EXPORTER(object)->param);
  G_OBJECT_CLASS(qc_ncnn_exporter_parent_class)->finalize(object);
}

static void
qc_ncnn_exporter_class_init(QcNcnnExporterClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = finalize;
  qc_class_use_fields(G_OBJECT_CLASS(klass));
  qc_install_field(G_OBJECT_CLASS(klass),
                   g_param_spec_string("param", NULL,
                                       "The converted model's .param file, which names the layers",
                                       NULL, QC_FIELD_FLAGS),
                   offsetof(QcNcnnExporter, param));
  QC_EXPORTER_CLASS(klass)->check = check;
  QC_EXPORTER_CLASS(klass)->get_extension = get_extension;
  QC_SCALES_EXPORTER_CLASS(klass)->platform = "ncnn";
  QC_SCALES_EXPORTER_CLASS(klass)->centres = TRUE;
  QC_SCALES_EXPORTER_CLASS(klass)->find_lack = find_lack;
  QC_SCALES_EXPORTER_CLASS(klass)->render = render;
}

static void
qc_ncnn_exporter_init(QcNcnnExporter *self)
{
}
