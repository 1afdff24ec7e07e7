#include "results/qc-tensor-decoder.h"

#include "base/qc-error.h"
#include "base/qc-properties.h"
#include "base/qc-registry.h"
#include "model/qc-model-metadata.h"
#include "results/decoders/qc-decoders.h"
#include "results/qc-class-names.h"
#include "results/qc-results-private.h"

/**
 * QcTensorDecoder:
 *
 * Says what a model's outputs mean. It is configured once for a model, and then turns each sample's
 * outputs into #QcResults. A subclass is made known with qc_registry_add(), and its properties are
 * its options.
 */
typedef struct {
  char *name, *description, *model_name;
  guint n_outputs;
  QcTask task;
  guint n_classes, first_class;
  GStrv labels;
  guint n_labels;
  guint first_labelled; /* the class that labels[0] names */
} QcTensorDecoderPrivate;

G_DEFINE_ABSTRACT_TYPE_WITH_PRIVATE(QcTensorDecoder, qc_tensor_decoder, G_TYPE_OBJECT)

static void
qc_tensor_decoder_finalize(GObject *object)
{
  QcTensorDecoderPrivate *priv = qc_tensor_decoder_get_instance_private(QC_TENSOR_DECODER(object));

  g_free(priv->name);
  g_free(priv->description);
  g_free(priv->model_name);
  g_strfreev(priv->labels);
  G_OBJECT_CLASS(qc_tensor_decoder_parent_class)->finalize(object);
}

static void
qc_tensor_decoder_class_init(QcTensorDecoderClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = qc_tensor_decoder_finalize;
}

static void
qc_tensor_decoder_init(QcTensorDecoder *self)
{
}

/* A method in Python that raises anything but GLib.Error fails with no error. */
static void
blame(QcTensorDecoder *self, GError *cause, GError **error)
{
  QcTensorDecoderPrivate *priv = qc_tensor_decoder_get_instance_private(self);

  if (!cause)
    cause = g_error_new(QC_ERROR, QC_ERROR_FAILED, "the decoder '%s' failed", priv->name);
  g_propagate_prefixed_error(error, cause, "%s: ", priv->model_name);
}

static gboolean
set_options(QcTensorDecoder *self, char **words, GError **error)
{
  for (; *words; words++) {
    g_auto(GStrv) option = g_strsplit(*words, "=", 2);

    if (!option[0])
      continue;
    if (!option[1])
      return qc_fail(error, QC_ERROR_INVALID_OPTION, "'%s' is not key=value", *words);
    if (!qc_object_set_text(G_OBJECT(self), option[0], option[1], error))
      return FALSE;
  }
  return TRUE;
}

static QcTensorDecoder *
create(QcModel *model, const char *description, GError **error)
{
  g_auto(GStrv) words = g_strsplit(description, " ", -1);
  g_autoptr(QcTensorDecoder) self =
      (QcTensorDecoder *)qc_registry_create(QC_TYPE_TENSOR_DECODER, words[0], error);
  if (!self)
    return NULL;

  QcTensorDecoderPrivate *priv = qc_tensor_decoder_get_instance_private(self);
  QcTensorDecoderClass *klass = QC_TENSOR_DECODER_GET_CLASS(self);
  GError *cause = NULL;

  priv->name = g_strdup(words[0]);
  priv->description = g_strdup(description);
  priv->model_name = g_filename_display_name(qc_model_get_name(model));
  priv->n_outputs = qc_model_get_n_outputs(model);
  if (!set_options(self, words + 1, error)) {
    g_prefix_error(error, "decoder %s: ", words[0]);
    return NULL;
  }
  if (klass->configure && (!klass->configure(self, model, &cause) || cause)) {
    blame(self, cause, error);
    return NULL;
  }
  return g_steal_pointer(&self);
}

/* A guess that proves wrong decodes nothing. */
static QcTensorDecoder *
create_by_guess(QcModel *model, GError **error)
{
  QcTensorDecoder *self = create(model, qc_guess_decoder(model), NULL);

  return self ? self : create(model, "none", error);
}

/**
 * qc_tensor_decoder_new:
 * @model: a model
 * @description: (nullable): a decoder's name and perhaps options, as in "boxes units=pixels"
 * @error: set when the name is unknown, or the model's outputs do not suit it
 *
 * With %NULL or "auto" it is the decoder that the model stores, or else the one that its metadata
 * and shapes show, or else "none". It takes the labels that the model stores.
 *
 * Returns: (transfer full): a decoder for this model, and for others with the same outputs
 */
QcTensorDecoder *
qc_tensor_decoder_new(QcModel *model, const char *description, GError **error)
{
  g_return_val_if_fail(QC_IS_MODEL(model), NULL);

  g_autofree char *wanted = g_strstrip(g_strdup(description ? description : ""));
  if (!*wanted || g_str_equal(wanted, "auto")) {
    const char *stored = qc_model_get_metadata(model, QC_METADATA_DECODER);

    g_free(wanted);
    wanted = g_strstrip(g_strdup(stored ? stored : ""));
  }

  QcTensorDecoder *self = *wanted ? create(model, wanted, error) : create_by_guess(model, error);
  g_auto(GStrv) labels = self ? qc_read_stored_labels(model) : NULL;

  /* Stored labels that do not fit were meant for another decoder. */
  if (labels)
    qc_tensor_decoder_set_labels(self, (const char *const *)labels, NULL);
  return self;
}

/**
 * qc_tensor_decoder_set_task:
 * @self: a decoder that is being configured
 * @task: what the model is for
 * @n_classes: how many classes it has, or 0
 * @first_class: 1 if class 0 is a background that is never reported, or else 0
 */
void
qc_tensor_decoder_set_task(QcTensorDecoder *self, QcTask task, guint n_classes, guint first_class)
{
  g_return_if_fail(QC_IS_TENSOR_DECODER(self) && task <= QC_TASK_EMBED && first_class <= 1);

  QcTensorDecoderPrivate *priv = qc_tensor_decoder_get_instance_private(self);
  priv->task = task;
  priv->n_classes = n_classes;
  priv->first_class = first_class;
}

/**
 * qc_tensor_decoder_set_labels:
 * @self: a decoder that no thread is running
 * @labels: (array zero-terminated=1): the names of its classes; a background may be left out
 * @error: set when they are too many or too few
 *
 * Returns: whether they were set
 */
gboolean
qc_tensor_decoder_set_labels(QcTensorDecoder *self, const char *const *labels, GError **error)
{
  QcTensorDecoderPrivate *priv = qc_tensor_decoder_get_instance_private(self);
  guint count = g_strv_length((GStrv)labels);
  gboolean without_background = priv->first_class == 1 && count + 1 == priv->n_classes;

  if (priv->n_classes > 0 && count != priv->n_classes && !without_background)
    return qc_fail(error, QC_ERROR_MISMATCH, "there are %u names, but %s has %u classes", count,
                   priv->model_name, priv->n_classes);

  GStrv copy = g_strdupv((GStrv)labels);
  for (char **label = copy; *label; label++)
    g_strdelimit(*label, "\n", ' '); /* a model stores one on each line */
  g_strfreev(priv->labels);
  priv->labels = copy;
  priv->first_labelled = without_background;
  priv->n_labels = count;
  return TRUE;
}

/**
 * qc_tensor_decoder_load_labels:
 * @self: a decoder that no thread is running
 * @path: (type filename): a text file with the name of one class on each line
 * @error: set when it cannot be read, or has too many or too few names
 *
 * Returns: whether they were set
 */
gboolean
qc_tensor_decoder_load_labels(QcTensorDecoder *self, const char *path, GError **error)
{
  g_auto(GStrv) labels = qc_class_names_load(path, error);

  if (!labels)
    return FALSE;
  if (qc_tensor_decoder_set_labels(self, (const char *const *)labels, NULL))
    return TRUE;

  /* The count is wrong, and this reader can say which line is to blame. */
  g_auto(GStrv) checked =
      qc_class_names_load_for(path, qc_tensor_decoder_get_n_classes(self), error);
  return checked && qc_tensor_decoder_set_labels(self, (const char *const *)checked, error);
}

/**
 * qc_model_with_decoder:
 * @self: a model
 * @decoder: a decoder for it
 *
 * Returns: (transfer full): a model that stores the decoder's name, options and labels
 */
QcModel *
qc_model_with_decoder(QcModel *self, QcTensorDecoder *decoder)
{
  g_return_val_if_fail(QC_IS_MODEL(self) && QC_IS_TENSOR_DECODER(decoder), NULL);

  QcTensorDecoderPrivate *priv = qc_tensor_decoder_get_instance_private(decoder);
  g_autofree char *labels = priv->labels ? g_strjoinv("\n", priv->labels) : NULL;
  g_autoptr(QcModel) named = qc_model_with_metadata(self, QC_METADATA_DECODER, priv->description);

  return qc_model_with_metadata(named, QC_METADATA_LABELS, labels);
}

const char *
qc_tensor_decoder_get_name(QcTensorDecoder *self)
{
  QcTensorDecoderPrivate *priv = qc_tensor_decoder_get_instance_private(self);

  return priv->name;
}

QcTask
qc_tensor_decoder_get_task(QcTensorDecoder *self)
{
  QcTensorDecoderPrivate *priv = qc_tensor_decoder_get_instance_private(self);

  return priv->task;
}

/**
 * qc_tensor_decoder_get_n_classes:
 * @self: a decoder
 *
 * Returns: how many classes the model has, with any background; 0 where its outputs do not show it
 */
guint
qc_tensor_decoder_get_n_classes(QcTensorDecoder *self)
{
  QcTensorDecoderPrivate *priv = qc_tensor_decoder_get_instance_private(self);

  return priv->n_classes;
}

/**
 * qc_tensor_decoder_get_first_class:
 * @self: a decoder
 *
 * Returns: 1 if class 0 is a background that is never reported, or else 0
 */
guint
qc_tensor_decoder_get_first_class(QcTensorDecoder *self)
{
  QcTensorDecoderPrivate *priv = qc_tensor_decoder_get_instance_private(self);

  return priv->first_class;
}

/**
 * qc_tensor_decoder_get_label:
 * @self: a decoder
 * @class_id: a class
 *
 * Returns: (nullable): its name
 */
const char *
qc_tensor_decoder_get_label(QcTensorDecoder *self, int class_id)
{
  QcTensorDecoderPrivate *priv = qc_tensor_decoder_get_instance_private(self);
  gint64 index = (gint64)class_id - priv->first_labelled;

  return index >= 0 && index < priv->n_labels ? priv->labels[index] : NULL;
}

/**
 * qc_tensor_decoder_run:
 * @self: a decoder
 * @outputs: (array length=n_outputs): the model's outputs for one sample
 * @n_outputs: their number
 * @mapping: where the image lies in that sample
 * @threshold: the least score of a box
 * @iou_threshold: a box that overlaps a better one of its class by more is dropped, in models that
 *   need that
 * @max_results: how many classes or boxes at most
 * @error: return location for an error
 *
 * Scores that are not finite numbers give no result.
 *
 * Returns: (transfer full): the results, best first, in the image's pixels
 */
QcResults *
qc_tensor_decoder_run(QcTensorDecoder *self, QcTensor **outputs, gsize n_outputs,
                      const QcImageMapping *mapping, double threshold, double iou_threshold,
                      guint max_results, GError **error)
{
  g_return_val_if_fail(QC_IS_TENSOR_DECODER(self) && mapping != NULL, NULL);

  QcTensorDecoderPrivate *priv = qc_tensor_decoder_get_instance_private(self);
  QcTensorDecoderClass *klass = QC_TENSOR_DECODER_GET_CLASS(self);
  g_autoptr(QcResults) results =
      qc_results_new_for_decoding(mapping, threshold, iou_threshold, max_results);
  GError *cause = NULL;

  if (klass->decode && n_outputs != priv->n_outputs) {
    g_set_error(error, QC_ERROR, QC_ERROR_MISMATCH, "%s: has %u outputs, but %zu were given",
                priv->model_name, priv->n_outputs, n_outputs);
    return NULL;
  }
  if (klass->decode && (!klass->decode(self, outputs, n_outputs, results, &cause) || cause)) {
    blame(self, cause, error);
    return NULL;
  }
  qc_results_finish(results);
  for (guint i = 0; priv->labels && i < results->items->len; i++) {
    QcResult *result = results->items->pdata[i];

    qc_result_set_label(result, qc_tensor_decoder_get_label(self, result->class_id));
  }
  return g_steal_pointer(&results);
}
