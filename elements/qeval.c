/**
 * SECTION:element-qeval
 * @title: qeval
 *
 * Runs a model on the tensors, and takes its task's measure: against the labels that came with the
 * images, against a `reference` model, or both. At the end of the stream it posts
 * `qcore-evaluation` with the `evaluator`, a #QcEvaluator, and its `summary` as JSON.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 -m qimagesrc location=data.yaml split=val ! qimagedec ! qpreprocess \
 *     ! qeval model=net.int8.onnx reference=net.onnx
 * ]|
 */
#include "qc-elements.h"

#include "common/qc-decoder-support.h"
#include "common/qc-model-support.h"
#include "common/qc-preprocess-support.h"
#include "common/qc-sink.h"
#include "evaluate/qc-evaluator.h"
#include "model/qc-batcher.h"
#include "model/qc-model-metadata.h"
#include "model/qc-model-ports.h"

GST_DEBUG_CATEGORY_STATIC(qeval_debug);
#define GST_CAT_DEFAULT qeval_debug

#define MAX_LABEL_OFFSET 1000000

G_DECLARE_FINAL_TYPE(QcEval, qc_eval, QC, EVAL, QcSink)

typedef struct {
  QcModel *model;
  QcTensorDecoder *decoder;
  QcBatcher *batcher;
} Network;

struct _QcEval {
  QcSink parent;
  QcModelProperties source, reference_source;
  QcBackendProperties device;
  QcDecoderProperties meaning;
  guint batch_size;
  int label_offset;

  Network tested, reference; /* the second is empty without a reference */
  QcModel *consumer;         /* what images are prepared for */
  QcEvaluator *evaluator;    /* NULL until the first sample */
  char *first_sample;        /* its name */
};

G_DEFINE_FINAL_TYPE(QcEval, qc_eval, QC_TYPE_SINK)
GST_ELEMENT_REGISTER_DEFINE(qeval, "qeval", GST_RANK_NONE, qc_eval_get_type())

static gboolean
open_network(QcEval *self, Network *network, QcModelProperties source, const char *path_property,
             GError **error)
{
  g_autofree char *backend = qc_element_dup_string(self, &self->device.backend);

  source.input_shape = self->source.input_shape;
  source.outputs = self->source.outputs;
  g_autoptr(QcModel) loaded = qc_element_load_model(self, &source, path_property, error);
  if (loaded && network == &self->reference) {
    g_autoptr(QcModel) as_stored = g_steal_pointer(&loaded);
    loaded = qc_model_with_ports_of(as_stored, self->tested.model, error);
  }
  network->model = loaded ? qc_element_store_decoder(self, &self->meaning, loaded, error) : NULL;
  network->decoder = network->model ? qc_tensor_decoder_new(network->model, NULL, error) : NULL;
  if (!network->decoder)
    return FALSE;

  g_autoptr(QcSession) session =
      qc_session_new(network->model, backend, self->device.threads, error);
  if (!session)
    return FALSE;
  qc_session_set_batch_size(session, self->batch_size);
  network->batcher = qc_batcher_new(session, TRUE);
  if (network == &self->tested)
    qc_element_post(self, "qcore-device", "device", G_TYPE_STRING, qc_session_get_device(session),
                    NULL);
  return TRUE;
}

static void
close_network(Network *network)
{
  g_clear_object(&network->batcher);
  g_clear_object(&network->decoder);
  g_clear_object(&network->model);
}

/* Often only one of the two files says what the outputs mean. */
static gboolean
share_decoder(const Network *from, Network *to, GError **error)
{
  if (!qc_model_get_metadata(from->model, QC_METADATA_DECODER) ||
      qc_model_get_metadata(to->model, QC_METADATA_DECODER))
    return TRUE;

  g_autoptr(QcModel) informed = qc_model_with_decoder(to->model, from->decoder);
  g_clear_object(&to->decoder);
  to->decoder = qc_tensor_decoder_new(informed, NULL, error);
  return to->decoder != NULL;
}

static gboolean
open_reference(QcEval *self, GError **error)
{
  Network *tested = &self->tested, *reference = &self->reference;

  if (!open_network(self, reference, self->reference_source, "reference", error) ||
      !share_decoder(tested, reference, error) || !share_decoder(reference, tested, error))
    return FALSE;

  guint ours = qc_tensor_decoder_get_n_classes(tested->decoder);
  guint theirs = qc_tensor_decoder_get_n_classes(reference->decoder);
  if (ours > 0 && theirs > 0 && ours != theirs)
    return qc_fail(error, QC_ERROR_MISMATCH, "%s has %u classes, but %s has %u",
                   qc_model_get_name(tested->model), ours, qc_model_get_name(reference->model),
                   theirs);
  return TRUE;
}

static gboolean
check_task(const QcEval *self, GError **error)
{
  QcTask task = qc_tensor_decoder_get_task(self->tested.decoder);
  const char *name = qc_model_get_name(self->tested.model);

  if (!self->reference.model && (task == QC_TASK_NONE || task == QC_TASK_EMBED))
    return qc_fail(error, QC_ERROR_UNSUPPORTED,
                   "%s: gives no scores of classes, boxes or masks that labels could measure; name "
                   "its decoder, or give a reference",
                   name);
  if (self->label_offset != 0 && task != QC_TASK_CLASSIFY)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "label-offset is for classifiers, and %s is none", name);
  return TRUE;
}

static gboolean
start(QcSink *sink, GError **error)
{
  QcEval *self = QC_EVAL(sink);
  gboolean compares = self->reference_source.path || self->reference_source.object;

  if (!open_network(self, &self->tested, self->source, "model", error) ||
      (compares && !open_reference(self, error)) || !check_task(self, error))
    return FALSE;

  /* A model from another tool stores no preprocessing; its reference may. */
  QcPreprocess *stored = qc_model_get_preprocess(self->tested.model);
  if (!stored && compares)
    stored = qc_model_get_preprocess(self->reference.model);
  qc_element_take_object(self, &self->consumer,
                         qc_model_with_preprocess(self->tested.model, stored));
  return TRUE;
}

static void
stop(QcSink *sink)
{
  QcEval *self = QC_EVAL(sink);

  g_clear_object(&self->evaluator);
  g_clear_pointer(&self->first_sample, g_free);
  close_network(&self->tested);
  close_network(&self->reference);
  qc_element_take_object(self, &self->consumer, NULL);
}

static gboolean
fail_on_no_labels(const QcEval *self, GError **error)
{
  return qc_fail(error, QC_ERROR_INVALID_DATA,
                 "%s: has no labels for %s, nor has any other sample; give %s, or a reference",
                 self->first_sample, qc_model_get_name(self->tested.model),
                 qc_tensor_decoder_get_task(self->tested.decoder) == QC_TASK_CLASSIFY
                     ? "a list of path<TAB>class, class folders"
                     : "a data.yaml, COCO's JSON, a folder with images/a.jpg and masks/a.png");
}

static gboolean
has_class_labels(QcDataset *dataset)
{
  for (guint i = 0; i < qc_dataset_get_length(dataset); i++)
    if (qc_dataset_get_label(dataset, i) != QC_NO_LABEL)
      return TRUE;
  return FALSE;
}

static gboolean
begin(QcEval *self, GstBuffer *first, GError **error)
{
  QcDataset *dataset = qc_gst_buffer_get_dataset(first);
  QcTensorDecoder *decoder = self->tested.decoder;
  g_autofree char *name = qc_gst_buffer_name_sample(first);

  g_free(self->first_sample);
  self->first_sample = g_strdup(name ? name : "the first sample");
  if (dataset && !self->reference.model &&
      qc_tensor_decoder_get_task(decoder) == QC_TASK_CLASSIFY && !has_class_labels(dataset))
    return fail_on_no_labels(self, error);
  qc_decoder_adopt_class_names(decoder, dataset);
  qc_element_compare_preprocess(self, GST_BASE_SINK_PAD(self), self->consumer);
  self->evaluator = qc_evaluator_new(decoder, self->reference.decoder, error);
  return self->evaluator != NULL;
}

static gboolean
load_truth(const QcEval *self, GstBuffer *sample, const QcImageMapping *mapping, QcResults **truth,
           GError **error)
{
  QcTask task = qc_tensor_decoder_get_task(self->tested.decoder);
  QcDataset *dataset = qc_gst_buffer_get_dataset(sample);
  guint64 index;
  int label, width, height;

  qc_gst_buffer_get_sample(sample, NULL, &index, &label);
  qc_image_mapping_get_image_size(mapping, &width, &height);
  if (task != QC_TASK_CLASSIFY)
    return !dataset || qc_dataset_load_truth(dataset, index, task, width, height, truth, error);
  if (label < 0)
    return TRUE;

  gint64 class_id = (gint64)label + self->label_offset;
  guint n_classes = qc_tensor_decoder_get_n_classes(self->tested.decoder);
  gint64 last = n_classes > 0 ? n_classes - 1 : G_MAXINT;
  if (class_id < 0 || class_id > last)
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "its class is %" G_GINT64_FORMAT ", but %s has classes 0 to %" G_GINT64_FORMAT
                   "; see label-offset",
                   class_id, qc_model_get_name(self->tested.model), last);
  *truth = qc_results_new(width, height);
  qc_results_add(*truth, (int)class_id, 1);
  return TRUE;
}

static gboolean
measure(QcEval *self, GstBuffer *sample, GPtrArray *outputs, GError **error)
{
  const QcImageMapping *mapping = qc_gst_buffer_get_mapping(sample);
  g_autoptr(GPtrArray) expected = NULL;
  g_autoptr(QcResults) truth = NULL;
  gpointer no_tag;

  if (self->reference.batcher) {
    qc_batcher_has_result(self->reference.batcher, TRUE);
    expected = qc_batcher_pop(self->reference.batcher, &no_tag, error);
    if (!expected)
      return FALSE;
  }
  if (!load_truth(self, sample, mapping, &truth, error))
    return FALSE;
  return qc_evaluator_add(self->evaluator, (QcTensor **)outputs->pdata, outputs->len,
                          expected ? (QcTensor **)expected->pdata : NULL,
                          expected ? expected->len : 0, mapping, truth, error);
}

static gboolean
take_results(QcEval *self, gboolean drain, GError **error)
{
  while (qc_batcher_has_result(self->tested.batcher, drain)) {
    g_autoptr(GstBuffer) sample = NULL;
    g_autoptr(GPtrArray) outputs = qc_batcher_pop(self->tested.batcher, (gpointer *)&sample, error);

    if (!outputs || !measure(self, sample, outputs, error)) {
      qc_error_name_sample(error, sample);
      return FALSE;
    }
  }
  return TRUE;
}

static gboolean
add_sample(QcSink *sink, GstBuffer *buffer, GError **error)
{
  QcEval *self = QC_EVAL(sink);

  if (!self->evaluator && !begin(self, buffer, error))
    return FALSE;

  g_autoptr(GPtrArray) inputs =
      qc_pad_read_inputs(GST_BASE_SINK_PAD(self), buffer, self->tested.model, error);
  if (!inputs) {
    qc_error_name_sample(error, buffer);
    return FALSE;
  }

  QcTensor **tensors = (QcTensor **)inputs->pdata;
  GstBuffer *sample = qc_buffer_with_mapping(buffer, self->tested.model, inputs);
  qc_batcher_push(self->tested.batcher, tensors, inputs->len, sample,
                  (GDestroyNotify)gst_mini_object_unref);
  if (self->reference.batcher)
    qc_batcher_push(self->reference.batcher, tensors, inputs->len, NULL, NULL);
  return take_results(self, FALSE, error);
}

static gboolean
finish(QcSink *sink, GError **error)
{
  QcEval *self = QC_EVAL(sink);

  if (!self->evaluator)
    return TRUE;
  if (!take_results(self, TRUE, error))
    return FALSE;

  /* After a seek, the evaluation starts afresh. */
  g_autoptr(QcEvaluator) evaluator = g_steal_pointer(&self->evaluator);
  if (!self->reference.model && qc_evaluator_get_n_labelled(evaluator) == 0)
    return fail_on_no_labels(self, error);

  g_auto(GStrv) warnings = qc_evaluator_list_warnings(evaluator);
  g_autofree char *summary = qc_evaluator_describe(evaluator);
  for (char **warning = warnings; *warning; warning++)
    qc_element_post_warning(self, "%s", *warning);
  GST_DEBUG_OBJECT(self, "%s", summary);
  qc_element_post(self, "qcore-evaluation", "evaluator", QC_TYPE_EVALUATOR, evaluator, "summary",
                  G_TYPE_STRING, summary, NULL);
  return TRUE;
}

static void
answer(QcSink *sink, GstQuery *query)
{
  g_autoptr(QcModel) model = qc_element_dup_object(sink, &QC_EVAL(sink)->consumer);

  if (model && qc_gst_query_is_consumers(query))
    qc_gst_query_add_consumer(query, model);
}

static void
qc_eval_class_init(QcEvalClass *klass)
{
  GST_DEBUG_CATEGORY_INIT(qeval_debug, "qeval", 0, "qeval");
  qc_element_class_describe(klass, "Evaluator", "Sink/Analyzer",
                            "Measures a model at its task, with labels or against a reference");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_TENSORS_CAPS);
  qc_element_class_add_model(klass, offsetof(QcEval, source), "model", "The model to measure",
                             QC_PARAM_READY);
  qc_element_class_add_string(klass, offsetof(QcEval, reference_source.path), "reference",
                              "Reference file", "The float model to compare with");
  qc_element_class_add_field(
      klass, offsetof(QcEval, reference_source.object),
      g_param_spec_object("reference-object", "Reference object",
                          "A reference that is already loaded, used in place of the file",
                          QC_TYPE_MODEL, QC_PARAM_READY));
  qc_element_class_add_decoder(klass, offsetof(QcEval, meaning));
  qc_element_class_add_field(
      klass, offsetof(QcEval, label_offset),
      g_param_spec_int("label-offset", "Label offset",
                       "Added to each label; 1 for a classifier whose class 0 is the background",
                       -MAX_LABEL_OFFSET, MAX_LABEL_OFFSET, 0, QC_PARAM_READY));
  qc_element_class_add_backend(klass, offsetof(QcEval, device));
  qc_element_class_add_field(klass, offsetof(QcEval, batch_size),
                             g_param_spec_uint("batch-size", "Batch size",
                                               "Samples to run at once, for a GPU", 1,
                                               QC_MAX_BATCH_SIZE, 1, QC_PARAM_READY));
  QC_SINK_CLASS(klass)->start = start;
  QC_SINK_CLASS(klass)->stop = stop;
  QC_SINK_CLASS(klass)->write = add_sample;
  QC_SINK_CLASS(klass)->finish = finish;
  QC_SINK_CLASS(klass)->answer = answer;
}

static void
qc_eval_init(QcEval *self)
{
}
