/* PPQ's generic JSON, which holds any config. A port's "hash" is its number in running order. */
#include "model/formats/qc-formats.h"
#include "model/qc-json.h"

struct _QcPpqExporter {
  QcScalesExporter parent;
};

G_DEFINE_FINAL_TYPE(QcPpqExporter, qc_ppq_exporter, QC_TYPE_SCALES_EXPORTER)

static const char *
state_of(const QcPortConfig *port)
{
  static const char *const names[] = {[QC_PORT_STATE_FLOAT] = "FP32",
                                      [QC_PORT_STATE_ACTIVE] = "ACTIVATED",
                                      [QC_PORT_STATE_PASSIVE] = "PASSIVE",
                                      [QC_PORT_STATE_OVERLAPPED] = "OVERLAPPED",
                                      [QC_PORT_STATE_BAKED] = "BAKED"};

  return port->role == QC_PORT_ROLE_BIAS && port->state == QC_PORT_STATE_BAKED ? "PASSIVE_BAKED"
                                                                               : names[port->state];
}

static void
add_policy(JsonBuilder *json, const QcPortConfig *root)
{
  gboolean symmetric = root->grid.symmetric || root->role == QC_PORT_ROLE_BIAS;

  qc_json_begin_object(json, "policy");
  qc_json_set_boolean(json, "PER_TENSOR", root->axis < 0);
  qc_json_set_boolean(json, "PER_CHANNEL", root->axis >= 0);
  qc_json_set_boolean(json, "LINEAR", TRUE);
  qc_json_set_boolean(json, "FLOATING", FALSE);
  qc_json_set_boolean(json, "SYMMETRICAL", symmetric);
  qc_json_set_boolean(json, "ASYMMETRICAL", !symmetric);
  qc_json_set_boolean(json, "POWER_OF_2", root->grid.power_of_two);
  qc_json_set_boolean(json, "DYNAMIC", FALSE);
  json_builder_end_object(json);
}

static void
add_config(JsonBuilder *json, GHashTable *numbers, QcPortConfig *port)
{
  if (!port || !port->value)
    return;

  const QcPortConfig *root = qc_port_config_root(port);
  qc_json_begin_object(json, port->value->name);
  qc_json_set_int(json, "bit_width", root->grid.bits);
  add_policy(json, root);
  qc_json_set_text(json, "state", state_of(port));
  qc_json_set_int(json, "quant_min", root->grid.min);
  qc_json_set_int(json, "quant_max", root->grid.max);
  qc_json_set_int(json, "hash", GPOINTER_TO_UINT(g_hash_table_lookup(numbers, port)));
  qc_json_set_int(json, "dominator", GPOINTER_TO_UINT(g_hash_table_lookup(numbers, root)));
  json_builder_end_object(json);
}

static gboolean
has_scales(const QcNodeScheme *node)
{
  return node->quantized ||
         (node->n_inputs > 1 && node->inputs[1] && node->inputs[1]->n_scales > 0);
}

static void
add_configs(JsonBuilder *json, const QcScheme *scheme)
{
  g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);

  for (guint i = 0; i < scheme->ports->len; i++)
    g_hash_table_insert(numbers, scheme->ports->pdata[i], GUINT_TO_POINTER(i));
  qc_json_begin_object(json, "configs");
  for (guint i = 0; i < scheme->graph->nodes->len; i++) {
    const QcNode *node = scheme->graph->nodes->pdata[i];
    const QcNodeScheme *ports = &scheme->nodes[i];
    if (!has_scales(ports))
      continue;
    qc_json_begin_object(json, node->name);
    /* A tensor that the node reads twice has one entry. */
    for (guint port = 0; port < ports->n_inputs; port++)
      if (port == 0 || !ports->inputs[port] || ports->inputs[port]->master != ports->inputs[0])
        add_config(json, numbers, ports->inputs[port]);
    for (guint port = 0; port < node->n_outputs; port++)
      add_config(json, numbers, ports->outputs[port]);
    json_builder_end_object(json);
  }
  json_builder_end_object(json);
}

/* A member of PPQ's TargetPlatform. */
static const char *
find_target_platform(const char *platform)
{
  static const struct {
    const char *ours, *theirs;
  } names[] = {
      {"avx2", "ONNXRUNTIME"},
      {"mnn", "MNN_INT8"},
      {"ncnn", "NCNN_INT8"},
      {"onnxruntime", "ONNXRUNTIME"},
      {"onnxruntime-avx2", "ONNXRUNTIME"},
      {"openvino", "OPENVINO_INT8"},
      {"tensorrt", "TRT_INT8"},
  };

  for (guint i = 0; i < G_N_ELEMENTS(names); i++)
    if (g_strcmp0(platform, names[i].ours) == 0)
      return names[i].theirs;
  return "INT8";
}

static void
add_dispatchings(JsonBuilder *json, const QcScheme *scheme)
{
  qc_json_begin_object(json, "dispatchings");
  for (guint i = 0; i < scheme->graph->nodes->len; i++)
    qc_json_set_text(json, ((QcNode *)scheme->graph->nodes->pdata[i])->name,
                     has_scales(&scheme->nodes[i]) ? find_target_platform(scheme->platform_name)
                                                   : "FP32");
  json_builder_end_object(json);
}

static void
add_value(JsonBuilder *json, guint number, const QcPortConfig *port)
{
  g_autofree char *key = g_strdup_printf("%u", number);

  qc_json_begin_object(json, key);
  if (port->axis < 0) {
    qc_json_set_number(json, "scale", port->scales[0]);
    qc_json_set_int(json, "zero_point", port->zero_points[0]);
  } else {
    qc_json_begin_array(json, "scale");
    for (gsize i = 0; i < port->n_scales; i++)
      json_builder_add_double_value(json, port->scales[i]);
    json_builder_end_array(json);
    qc_json_begin_array(json, "zero_point");
    for (gsize i = 0; i < port->n_scales; i++)
      json_builder_add_int_value(json, port->zero_points[i]);
    json_builder_end_array(json);
    qc_json_set_int(json, "channel_axis", port->axis);
  }
  json_builder_end_object(json);
}

static gboolean
render(QcScalesExporter *self, const QcScheme *scheme, const char *path, GString *text,
       GError **error)
{
  g_autoptr(JsonBuilder) json = json_builder_new();

  json_builder_begin_object(json);
  add_configs(json, scheme);
  add_dispatchings(json, scheme);
  qc_json_begin_object(json, "values");
  for (guint i = 0; i < scheme->ports->len; i++) {
    const QcPortConfig *port = scheme->ports->pdata[i];
    if (port->value && !port->master && port->n_scales > 0)
      add_value(json, i, port);
  }
  json_builder_end_object(json);
  json_builder_end_object(json);
  qc_json_append_file(json, text);
  return TRUE;
}

static void
qc_ppq_exporter_class_init(QcPpqExporterClass *klass)
{
  QC_SCALES_EXPORTER_CLASS(klass)->render = render;
}

static void
qc_ppq_exporter_init(QcPpqExporter *self)
{
}
