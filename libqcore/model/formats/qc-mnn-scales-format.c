/* The JSON that MNN's analyzeQuantErrors.py reads. MNN names an operator after its first output. */
#include "model/formats/qc-formats.h"
#include "model/qc-json.h"

struct _QcMnnScalesExporter {
  QcScalesExporter parent;
};

G_DEFINE_FINAL_TYPE(QcMnnScalesExporter, qc_mnn_scales_exporter, QC_TYPE_SCALES_EXPORTER)

/* The script ignores zero points. */
static const char *
find_lack(const QcScheme *scheme, QcPortConfig *port)
{
  return qc_port_has_activation_scale(port) ? qc_port_lacks_int8(port, TRUE) : NULL;
}

/* MNN's own numbers are not known here. Tensors count from 0 as they appear in the file, so that a
 * loaded model gives the same ones. */
static guint
number_tensor(GHashTable *numbers, const QcValue *value)
{
  if (!g_hash_table_contains(numbers, value))
    g_hash_table_insert(numbers, (gpointer)value, GUINT_TO_POINTER(g_hash_table_size(numbers)));
  return GPOINTER_TO_UINT(g_hash_table_lookup(numbers, value));
}

static void
add_ports(JsonBuilder *json, GHashTable *numbers, const char *key, QcPortConfig *const *ports,
          guint count)
{
  qc_json_begin_array(json, key);
  for (guint i = 0; i < count; i++) {
    if (!qc_port_has_activation_scale(ports[i]))
      continue;
    json_builder_begin_object(json);
    qc_json_set_int(json, "tensorIndex", number_tensor(numbers, ports[i]->value));
    qc_json_begin_array(json, "scales");
    json_builder_add_double_value(json, qc_port_config_root(ports[i])->scales[0]);
    json_builder_end_array(json);
    qc_json_begin_array(json, "zeropoint");
    json_builder_add_int_value(json, 0);
    json_builder_end_array(json);
    json_builder_end_object(json);
  }
  json_builder_end_array(json);
}

static gboolean
render(QcScalesExporter *self, const QcScheme *scheme, const char *path, GString *text,
       GError **error)
{
  g_autoptr(JsonBuilder) json = json_builder_new();
  g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);

  json_builder_begin_array(json);
  for (guint i = 0; i < scheme->graph->nodes->len; i++) {
    const QcNodeScheme *node = &scheme->nodes[i];
    if (!node->quantized || node->fused)
      continue;
    const QcNodeScheme *end = qc_scheme_find_fused_end(scheme, scheme->graph->nodes->pdata[i]);
    json_builder_begin_object(json);
    qc_json_set_text(json, "name", end->outputs[0]->value->name);
    add_ports(json, numbers, "inputs", node->inputs, node->n_inputs);
    add_ports(json, numbers, "outputs", end->outputs, end->outputs[0]->node->n_outputs);
    json_builder_end_object(json);
  }
  json_builder_end_array(json);
  qc_json_append_file(json, text);
  return TRUE;
}

static void
qc_mnn_scales_exporter_class_init(QcMnnScalesExporterClass *klass)
{
  QC_SCALES_EXPORTER_CLASS(klass)->platform = "mnn";
  QC_SCALES_EXPORTER_CLASS(klass)->find_lack = find_lack;
  QC_SCALES_EXPORTER_CLASS(klass)->render = render;
}

static void
qc_mnn_scales_exporter_init(QcMnnScalesExporter *self)
{
}
