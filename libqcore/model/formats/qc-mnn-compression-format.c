/* The file for MNNConvert's --compressionParamsFile. It finds a layer by its output's name. */
#include "model/formats/qc-formats.h"
#include "model/formats/qc-mnn.pb-c.h"
#include "model/qc-json.h"
#include "qgraph/qc-layer.h"

/* MNNConvert 3.6 sets the weights of such a matrix product aside, and then quantizes garbage. */
#define LARGE_MATRIX 65536
/* What it calls a convolution's output that it then turns into an output of the graph. */
#define OUTPUT_SUFFIX "__before_tr"

struct _QcMnnCompressionExporter {
  QcScalesExporter parent;
};

G_DEFINE_FINAL_TYPE(QcMnnCompressionExporter, qc_mnn_compression_exporter, QC_TYPE_SCALES_EXPORTER)

static gboolean
is_integer_layer(const QcPortConfig *port)
{
  return port->role == QC_PORT_ROLE_WEIGHT && port->state != QC_PORT_STATE_FLOAT;
}

static const char *
find_lack(const QcScheme *scheme, QcPortConfig *port)
{
  const char *lack = qc_port_lacks_int8(port, port->role == QC_PORT_ROLE_WEIGHT);

  if (lack || !is_integer_layer(port))
    return lack;
  if (port->node->op->kind == QC_OP_CONV_TRANSPOSE)
    return "ConvTranspose in float";

  const QcNodeScheme *node = &scheme->nodes[port->node->id];
  return qc_port_has_activation_scale(node->inputs[0]) &&
                 qc_port_has_activation_scale(node->outputs[0])
             ? NULL
             : "a layer's input and output to be quantized with its weights";
}

/* protobuf-c takes each repeated field as an array of pointers. This copies a message, and gives
 * such an array of one. `pool` owns both. */
static gpointer
list_one(GPtrArray *pool, const ProtobufCMessage *message)
{
  gpointer *list = g_new(gpointer, 1);

  list[0] = g_memdup2(message, message->descriptor->sizeof_message);
  g_ptr_array_add(pool, list[0]);
  g_ptr_array_add(pool, list);
  return list;
}

static QcMnn__Activation **
describe_activation(GPtrArray *pool, QcPortConfig *port)
{
  const QcPortConfig *root = qc_port_config_root(port);
  QcMnn__Activation message = QC_MNN__ACTIVATION__INIT;

  message.name = port->value->name;
  message.bits = root->grid.bits;
  message.n_scales = 1;
  message.scales = root->scales;
  message.zero_point = root->zero_points[0];
  message.clamp_min = root->grid.min;
  message.clamp_max = root->grid.max;
  return list_one(pool, &message.base);
}

static QcMnn__Weight **
describe_weights(GPtrArray *pool, const QcPortConfig *port)
{
  QcMnn__Weight message = QC_MNN__WEIGHT__INIT;
  QcLayer layer;

  qc_layer_describe(port->node, &layer);
  message.name = port->value->name;
  message.bits = port->grid.bits;
  message.n_scales = layer.n_outputs;
  message.scales = g_new(float, layer.n_outputs);
  g_ptr_array_add(pool, message.scales);
  for (gint64 i = 0; i < layer.n_outputs; i++)
    message.scales[i] = port->scales[i % port->n_scales];
  message.clamp_min = port->grid.min;
  message.clamp_max = port->grid.max;
  return list_one(pool, &message.base);
}

static QcMnn__Layer *
describe_layer(GPtrArray *pool, const QcScheme *scheme, const QcPortConfig *weights,
               const char *suffix)
{
  QcPortConfig *output = qc_scheme_find_fused_end(scheme, weights->node)->outputs[0];
  QcMnn__Layer message = QC_MNN__LAYER__INIT;

  message.n_input = message.n_weight = message.n_output = 1;
  message.input = describe_activation(pool, scheme->nodes[weights->node->id].inputs[0]);
  message.weight = describe_weights(pool, weights);
  message.output = describe_activation(pool, output);
  message.output[0]->name = g_strconcat(output->value->name, suffix, NULL);
  g_ptr_array_add(pool, message.output[0]->name);
  return *(QcMnn__Layer **)list_one(pool, &message.base);
}

static void
add_layer(QcExporter *self, GPtrArray *layers, GPtrArray *pool, const QcScheme *scheme,
          const QcPortConfig *weights)
{
  const QcNode *node = weights->node;
  const QcValue *output = qc_scheme_find_fused_end(scheme, node)->outputs[0]->value;

  if (node->op->kind != QC_OP_CONV && qc_shape_count(&weights->value->shape) >= LARGE_MATRIX) {
    g_autofree char *warning = g_strdup_printf("node '%s' is left out and will run in float, since "
                                               "MNNConvert corrupts a quantized matrix this large",
                                               node->name);
    qc_exporter_warn(self, warning);
    return;
  }
  g_ptr_array_add(layers, describe_layer(pool, scheme, weights, ""));
  if (node->op->kind == QC_OP_CONV && qc_graph_is_output(scheme->graph, output))
    g_ptr_array_add(layers, describe_layer(pool, scheme, weights, OUTPUT_SUFFIX));
}

static void add_message(JsonBuilder *json, const ProtobufCMessage *message);

static void
add_element(JsonBuilder *json, ProtobufCType type, gconstpointer elements, gsize index)
{
  if (type == PROTOBUF_C_TYPE_MESSAGE)
    add_message(json, ((const ProtobufCMessage *const *)elements)[index]);
  else if (type == PROTOBUF_C_TYPE_STRING)
    qc_json_add_text(json, ((const char *const *)elements)[index]);
  else if (type == PROTOBUF_C_TYPE_FLOAT)
    json_builder_add_double_value(json, ((const float *)elements)[index]);
  else
    json_builder_add_int_value(json, ((const gint32 *)elements)[index]);
}

static void
add_message(JsonBuilder *json, const ProtobufCMessage *message)
{
  json_builder_begin_object(json);
  for (guint i = 0; i < message->descriptor->n_fields; i++) {
    const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
    json_builder_set_member_name(json, field->name);
    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
      add_element(json, field->type, G_STRUCT_MEMBER_P(message, field->offset), 0);
      continue;
    }
    json_builder_begin_array(json);
    for (gsize index = 0; index < G_STRUCT_MEMBER(gsize, message, field->quantifier_offset);
         index++)
      add_element(json, field->type, G_STRUCT_MEMBER(gpointer, message, field->offset), index);
    json_builder_end_array(json);
  }
  json_builder_end_object(json);
}

/* MNNConvert tells the two encodings apart by the file's name. */
static void
encode(const QcMnn__Pipeline *pipeline, const char *path, GString *contents)
{
  if (g_str_has_suffix(path, ".json")) {
    g_autoptr(JsonBuilder) json = json_builder_new();
    add_message(json, &pipeline->base);
    qc_json_append_file(json, contents);
  } else {
    g_string_set_size(contents, qc_mnn__pipeline__get_packed_size(pipeline));
    qc_mnn__pipeline__pack(pipeline, (guint8 *)contents->str);
  }
}

static gboolean
render(QcScalesExporter *self, const QcScheme *scheme, const char *path, GString *contents,
       GError **error)
{
  g_autoptr(GPtrArray) pool = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GPtrArray) layers = g_ptr_array_new();
  QcMnn__Quantization quantization = QC_MNN__QUANTIZATION__INIT;
  QcMnn__Algorithm algorithm = QC_MNN__ALGORITHM__INIT, *algorithms = &algorithm;
  QcMnn__Pipeline pipeline = QC_MNN__PIPELINE__INIT;

  for (guint i = 0; i < scheme->ports->len; i++)
    if (is_integer_layer(scheme->ports->pdata[i]))
      add_layer(QC_EXPORTER(self), layers, pool, scheme, scheme->ports->pdata[i]);
  quantization.n_layer = layers->len;
  quantization.layer = (QcMnn__Layer **)layers->pdata;
  algorithm.quant_params = &quantization;
  pipeline.version = "0.0.0";
  pipeline.n_algo = 1;
  pipeline.algo = &algorithms;
  encode(&pipeline, path, contents);
  return TRUE;
}

static void
qc_mnn_compression_exporter_class_init(QcMnnCompressionExporterClass *klass)
{
  QC_SCALES_EXPORTER_CLASS(klass)->platform = "mnn";
  QC_SCALES_EXPORTER_CLASS(klass)->platform_with_float_model = "mnn-asymmetric";
  QC_SCALES_EXPORTER_CLASS(klass)->find_lack = find_lack;
  QC_SCALES_EXPORTER_CLASS(klass)->render = render;
}

static void
qc_mnn_compression_exporter_init(QcMnnCompressionExporter *self)
{
}
