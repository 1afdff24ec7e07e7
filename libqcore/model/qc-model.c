#include "base/qc-error.h"
#include "base/qc-file.h"
#include "base/qc-registry.h"
#include "calibrate/qc-statistics-private.h"
#include "graph/qc-passes.h"
#include "image/qc-preprocess-private.h"
#include "model/qc-model-graph.h"
#include "model/qc-model-private.h"
#include "onnx/qc-onnx.h"
#include "qgraph/qc-quantized-graph.h"
#include "quantize/qc-given.h"

/**
 * QcModel:
 *
 * A network, with its preprocessing, statistics and quantization where it has them. It never
 * changes, so threads and pipelines can share it.
 */
G_DEFINE_FINAL_TYPE(QcModel, qc_model, G_TYPE_OBJECT)

static void
qc_model_finalize(GObject *object)
{
  QcModel *self = QC_MODEL(object);

  g_free(self->name);
  g_strfreev(self->files);
  g_clear_pointer(&self->graph, qc_graph_unref);
  g_clear_pointer(&self->inputs, g_ptr_array_unref);
  g_clear_pointer(&self->outputs, g_ptr_array_unref);
  g_clear_pointer(&self->preprocess, qc_preprocess_unref);
  g_clear_pointer(&self->statistics, qc_statistics_unref);
  g_clear_pointer(&self->scheme, qc_scheme_unref);
  g_clear_object(&self->source);
  g_clear_object(&self->options);
  g_clear_pointer(&self->loaded_scheme, qc_scheme_unref);
  g_clear_pointer(&self->import_rules, g_ptr_array_unref);
  G_OBJECT_CLASS(qc_model_parent_class)->finalize(object);
}

static void
qc_model_class_init(QcModelClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = qc_model_finalize;
}

static void
qc_model_init(QcModel *self)
{
}

GPtrArray *
qc_describe_ports(const GPtrArray *values)
{
  GPtrArray *infos = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_info_unref);

  for (guint i = 0; i < values->len; i++) {
    const QcValue *value = values->pdata[i];
    g_ptr_array_add(infos, qc_tensor_info_new(value->name, value->dtype, value->shape.dims,
                                              MAX(value->shape.rank, 0),
                                              value->layout[0] ? value->layout : NULL));
  }
  return infos;
}

static gboolean
read_metadata(QcModel *self, GError **error)
{
  const char *preprocess = g_hash_table_lookup(self->graph->metadata, QC_KEY_PREPROCESS);
  const char *samples = g_hash_table_lookup(self->graph->metadata, QC_KEY_SAMPLES);

  if (samples)
    self->n_samples = g_ascii_strtoull(samples, NULL, 10);
  if (!preprocess || (self->preprocess = qc_preprocess_parse(preprocess, error)))
    return TRUE;
  g_prefix_error(error, "its stored preprocessing: ");
  return FALSE;
}

QcModel *
qc_model_new(const char *name, QcGraph *graph, GError **error)
{
  g_autoptr(QcModel) self = g_object_new(QC_TYPE_MODEL, NULL);

  self->name = g_strdup(name);
  self->files = g_new0(char *, graph->files->len + 2);
  self->files[0] = g_strdup(name);
  for (guint i = 0; i < graph->files->len; i++)
    self->files[i + 1] = g_strdup(graph->files->pdata[i]);
  self->graph = qc_graph_ref(graph);
  self->hash = qc_graph_fingerprint(graph);
  self->input_hint = qc_graph_find_input_hint(graph);
  if (!qc_graph_optimize(graph, error) || !read_metadata(self, error)) {
    g_prefix_error(error, "%s: ", name);
    return NULL;
  }
  self->inputs = qc_describe_ports(graph->inputs);
  qc_model_mark_batch_axes(self);
  self->outputs = qc_describe_ports(graph->outputs);
  if (!self->preprocess && self->inputs->len == 1)
    self->preprocess = qc_preprocess_from_metadata(graph->metadata, self->inputs->pdata[0]);
  return g_steal_pointer(&self);
}

QcModel *
qc_model_derive(QcModel *self)
{
  QcModel *copy = g_object_new(QC_TYPE_MODEL, NULL);

  copy->name = g_strdup(self->name);
  copy->files = g_strdupv(self->files);
  copy->graph = qc_graph_ref(self->graph);
  copy->hash = self->hash;
  copy->input_hint = self->input_hint;
  copy->inputs = g_ptr_array_ref(self->inputs);
  copy->outputs = g_ptr_array_ref(self->outputs);
  copy->preprocess = self->preprocess ? qc_preprocess_ref(self->preprocess) : NULL;
  copy->statistics = self->statistics ? qc_statistics_ref(self->statistics) : NULL;
  copy->n_samples = self->n_samples;
  copy->scheme = self->scheme ? qc_scheme_ref(self->scheme) : NULL;
  g_set_object(&copy->source, self->source);
  g_set_object(&copy->options, self->options);
  copy->import_rules = self->import_rules ? g_ptr_array_ref(self->import_rules) : NULL;
  return copy;
}

void
qc_model_note_rule(QcModel *self, const char *name, const char *summary, const char *subject)
{
  const char *rule[] = {name, summary, subject, NULL};

  if (!self->import_rules)
    self->import_rules = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
  g_ptr_array_add(self->import_rules, g_strdupv((GStrv)rule));
}

/* A key file's name says nothing on another machine, so such a file is read as another tool's. */
static QcScheme *
read_scheme(QcModel *self)
{
  const char *name = g_hash_table_lookup(self->graph->metadata, QC_KEY_PLATFORM);
  g_autoptr(QcGraph) quantized = qc_graph_lift(self->graph, NULL);
  g_autoptr(QcPlatform) platform =
      name ? (QcPlatform *)qc_registry_create(QC_TYPE_PLATFORM, name, NULL) : NULL;

  if (!platform)
    platform = qc_platform_find(NULL, NULL);
  return quantized ? qc_scheme_read(quantized, platform, NULL) : NULL;
}

const QcScheme *
qc_model_get_scheme(QcModel *self)
{
  if (self->scheme || !qc_model_is_quantized(self))
    return self->scheme;

  if (!g_atomic_pointer_get(&self->loaded_scheme)) {
    QcScheme *scheme = read_scheme(self);
    if (scheme && !g_atomic_pointer_compare_and_exchange(&self->loaded_scheme, NULL, scheme))
      qc_scheme_unref(scheme);
  }
  return g_atomic_pointer_get(&self->loaded_scheme);
}

/**
 * qc_model_with_preprocess:
 * @self: a model
 * @preprocess: (nullable): a complete description, as from qc_preprocess_resolve()
 *
 * Returns: (transfer full): a model that stores it
 */
QcModel *
qc_model_with_preprocess(QcModel *self, QcPreprocess *preprocess)
{
  g_return_val_if_fail(QC_IS_MODEL(self), NULL);

  QcModel *model = qc_model_derive(self);
  g_clear_pointer(&model->preprocess, qc_preprocess_unref);
  model->preprocess = preprocess ? qc_preprocess_ref(preprocess) : NULL;
  return model;
}

gboolean
qc_model_check_float(QcModel *self, GError **error)
{
  return !qc_model_is_quantized(self) ||
         qc_fail(error, QC_ERROR_UNSUPPORTED,
                 "%s: the model is quantized already; start from the float one", self->name);
}

gboolean
qc_model_check_quantizable(QcModel *self, GError **error)
{
  if (qc_model_is_quantized(self) &&
      !g_hash_table_contains(self->graph->metadata, QC_KEY_PLATFORM) &&
      qc_graph_is_partly_quantized(self->graph))
    return TRUE;
  return qc_model_check_float(self, error);
}

/**
 * qc_model_with_statistics:
 * @self: a float model
 * @statistics: from a calibration of this very model
 * @error: return location for an error
 *
 * Returns: (transfer full): a model that has them, and the preprocessing that they were made with
 */
QcModel *
qc_model_with_statistics(QcModel *self, QcStatistics *statistics, GError **error)
{
  g_return_val_if_fail(QC_IS_MODEL(self) && statistics != NULL, NULL);

  if (!qc_model_check_quantizable(self, error))
    return NULL;
  if (statistics->model_hash != self->hash || statistics->input_shapes->len != self->inputs->len) {
    g_set_error(error, QC_ERROR, QC_ERROR_MISMATCH,
                "%s was made for a different model than %s; calibrate again",
                statistics->origin ? statistics->origin : "the calibration", self->name);
    return NULL;
  }

  QcModel *model = qc_model_with_preprocess(self, statistics->preprocess ? statistics->preprocess
                                                                         : self->preprocess);
  g_clear_pointer(&model->statistics, qc_statistics_unref);
  model->statistics = qc_statistics_ref(statistics);
  model->n_samples = statistics->n_samples;
  return model;
}

static void
store_text(QcGraph *graph, const char *key, char *text)
{
  if (text)
    g_hash_table_insert(graph->metadata, g_strdup(key), text);
  else
    g_hash_table_remove(graph->metadata, key);
}

gboolean
qc_model_write_onnx(QcModel *self, const QcGraph *source, const char *path, GError **error)
{
  g_autoptr(QcGraph) graph = qc_graph_copy(source);

  store_text(graph, QC_KEY_PREPROCESS,
             self->preprocess ? qc_preprocess_to_string(self->preprocess) : NULL);
  store_text(graph, QC_KEY_SAMPLES,
             self->n_samples ? g_strdup_printf("%" G_GUINT64_FORMAT, self->n_samples) : NULL);

  g_autoptr(GBytes) bytes = qc_onnx_serialize(graph, error);
  if (!bytes)
    g_prefix_error(error, "%s: ", path);
  return bytes &&
         qc_file_write(path, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error);
}

const QcGraph *
qc_model_get_graph(QcModel *self)
{
  return self->graph;
}

const QcGraph *
qc_model_get_float_graph(QcModel *self)
{
  return self->scheme ? self->scheme->graph : self->graph;
}

/**
 * qc_model_get_name:
 * @self: a model
 *
 * Returns: (type filename): the path that it was loaded from
 */
const char *
qc_model_get_name(QcModel *self)
{
  return self->name;
}

/**
 * qc_model_get_files:
 * @self: a model
 *
 * Returns: (transfer none) (array zero-terminated=1) (element-type filename): the path that it was
 * loaded from, and those of any files that held its weights
 */
const char *const *
qc_model_get_files(QcModel *self)
{
  return (const char *const *)self->files;
}

/**
 * qc_model_get_n_inputs:
 * @self: a model
 *
 * Returns: how many tensors it takes
 */
guint
qc_model_get_n_inputs(QcModel *self)
{
  return self->inputs->len;
}

/**
 * qc_model_get_n_outputs:
 * @self: a model
 *
 * Returns: how many tensors it gives
 */
guint
qc_model_get_n_outputs(QcModel *self)
{
  return self->outputs->len;
}

/**
 * qc_model_get_input:
 * @self: a model
 * @index: which one
 *
 * Returns: (transfer none) (nullable): its description; %NULL past the last
 */
QcTensorInfo *
qc_model_get_input(QcModel *self, guint index)
{
  return index < self->inputs->len ? self->inputs->pdata[index] : NULL;
}

/**
 * qc_model_get_output:
 * @self: a model
 * @index: which one
 *
 * Returns: (transfer none) (nullable): its description; %NULL past the last
 */
QcTensorInfo *
qc_model_get_output(QcModel *self, guint index)
{
  return index < self->outputs->len ? self->outputs->pdata[index] : NULL;
}

/**
 * qc_model_get_preprocess:
 * @self: a model
 *
 * Returns: (transfer none) (nullable): how images become its input
 */
QcPreprocess *
qc_model_get_preprocess(QcModel *self)
{
  return self->preprocess;
}

/**
 * qc_model_get_statistics:
 * @self: a model
 *
 * Returns: (transfer none) (nullable): what calibration saw
 */
QcStatistics *
qc_model_get_statistics(QcModel *self)
{
  return self->statistics;
}

/**
 * qc_model_get_n_samples:
 * @self: a model
 *
 * Returns: how many samples it was calibrated on; 0 if that is not known
 */
guint64
qc_model_get_n_samples(QcModel *self)
{
  return self->n_samples;
}

/**
 * qc_model_is_quantized:
 * @self: a model
 *
 * Returns: whether any of its weights or activations is quantized
 */
gboolean
qc_model_is_quantized(QcModel *self)
{
  return qc_graph_has_qdq(self->graph);
}

/**
 * qc_model_list_ports:
 * @self: a model
 *
 * Returns: (transfer container) (element-type QcPortConfig): for a quantized model, the config of
 * each port of each node, in running order; otherwise none
 */
GPtrArray *
qc_model_list_ports(QcModel *self)
{
  GPtrArray *ports = g_ptr_array_new_with_free_func(g_object_unref);
  const QcScheme *scheme = qc_model_get_scheme(self);

  for (guint i = 0; scheme && i < scheme->ports->len; i++)
    if (qc_port_config_get_tensor(scheme->ports->pdata[i]))
      g_ptr_array_add(ports, g_object_ref(scheme->ports->pdata[i]));
  return ports;
}

/**
 * qc_model_get_warnings:
 * @self: a model
 *
 * Returns: (transfer none) (array zero-terminated=1): what qc_quantizer_run() had to say of it
 */
const char *const *
qc_model_get_warnings(QcModel *self)
{
  static const char *const none[] = {NULL};

  return self->scheme ? (const char *const *)self->scheme->warnings->pdata : none;
}
