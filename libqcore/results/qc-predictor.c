#include "results/qc-predictor.h"

#include "image/qc-model-input.h"
#include "model/qc-quantized-input.h"
#include "results/decoders/qc-decoders.h"
#include "results/qc-predictor-steps.h"

#include <math.h>

#define MAX_DETECTIONS 1000

/**
 * QcPredictor:
 *
 * From an image to its class or its objects: preprocessing, a model, and decoding. One thread may
 * use it at a time.
 */
struct _QcPredictor {
  GObject parent;
  QcModel *model;
  QcPreprocessor *preprocessor;
  QcSession *session;
  QcTensorDecoder *decoder;
  gboolean feeds_quantized, warned;
  char *warning;
};

G_DEFINE_FINAL_TYPE(QcPredictor, qc_predictor, G_TYPE_OBJECT)

static void
qc_predictor_finalize(GObject *object)
{
  QcPredictor *self = QC_PREDICTOR(object);

  g_clear_object(&self->model);
  g_clear_object(&self->preprocessor);
  g_clear_object(&self->session);
  g_clear_object(&self->decoder);
  g_free(self->warning);
  G_OBJECT_CLASS(qc_predictor_parent_class)->finalize(object);
}

static void
qc_predictor_class_init(QcPredictorClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = qc_predictor_finalize;
}

static void
qc_predictor_init(QcPredictor *self)
{
}

/**
 * qc_predictor_new:
 * @model: a model with one input
 * @description: from qc_preprocess_resolve()
 * @decoder: what the outputs are
 * @backend: (nullable): as for qc_session_new()
 * @threads: likewise
 * @error: return location for an error
 *
 * Returns: (transfer full): a predictor
 */
QcPredictor *
qc_predictor_new(QcModel *model, const QcPreprocess *description, QcDecoder decoder,
                 const char *backend, guint threads, GError **error)
{
  g_autoptr(GEnumClass) names = g_type_class_ref(QC_TYPE_DECODER);
  const GEnumValue *name = g_enum_get_value(names, decoder);

  g_return_val_if_fail(name != NULL, NULL);

  g_autoptr(QcTensorDecoder) configured = qc_tensor_decoder_new(model, name->value_nick, error);
  if (!configured)
    return NULL;

  QcPredictor *self =
      qc_predictor_new_with_decoder(model, description, configured, backend, threads, error);
  if (self && decoder == QC_DECODER_NONE)
    g_clear_pointer(&self->warning, g_free);
  return self;
}

static void
warn_once(QcPredictor *self, const char *cause)
{
  if (!self->warned)
    self->warning = g_strdup_printf("%s: %s", qc_model_get_name(self->model), cause);
  self->warned = TRUE;
}

static QcPredictor *
new_without_session(QcModel *model, const QcPreprocess *description, QcTensorDecoder *decoder,
                    GError **error)
{
  g_autoptr(QcPredictor) self = g_object_new(QC_TYPE_PREDICTOR, NULL);
  self->decoder = g_object_ref(decoder);
  self->preprocessor = qc_preprocessor_new(description, error);
  if (!self->preprocessor)
    return NULL;
  self->model = qc_model_with_quantized_input(model, self->preprocessor);
  self->feeds_quantized = self->model != model;
  if (g_str_equal(qc_tensor_decoder_get_name(decoder), "none")) {
    g_autofree char *shapes = qc_describe_outputs(model);
    g_autofree char *cause =
        g_strdup_printf("nothing is decoded, since its outputs (%s) do not show what they are; set "
                        "decoder, or use qexec for the tensors",
                        shapes);
    warn_once(self, cause);
  }
  return g_steal_pointer(&self);
}

/**
 * qc_predictor_new_with_decoder:
 * @model: a model with one input
 * @description: from qc_preprocess_resolve()
 * @decoder: a decoder for @model
 * @backend: (nullable): as for qc_session_new()
 * @threads: likewise
 * @error: return location for an error
 *
 * Returns: (transfer full): a predictor
 */
QcPredictor *
qc_predictor_new_with_decoder(QcModel *model, const QcPreprocess *description,
                              QcTensorDecoder *decoder, const char *backend, guint threads,
                              GError **error)
{
  g_return_val_if_fail(QC_IS_MODEL(model) && qc_model_get_n_inputs(model) == 1, NULL);
  g_return_val_if_fail(QC_IS_TENSOR_DECODER(decoder), NULL);

  g_autoptr(QcPredictor) self = new_without_session(model, description, decoder, error);
  if (!self)
    return NULL;
  self->session = qc_session_new(self->model, backend, threads, error);
  return self->session ? g_steal_pointer(&self) : NULL;
}

QcPredictor *
qc_predictor_new_sharing(QcModel *model, const QcPreprocess *description, QcTensorDecoder *decoder,
                         QcSession *session, GError **error)
{
  QcPredictor *self = new_without_session(model, description, decoder, error);

  if (self)
    self->session = g_object_ref(session);
  return self;
}

gboolean
qc_predictor_load_labels(QcPredictor *self, const char *path, GError **error)
{
  return qc_tensor_decoder_load_labels(self->decoder, path, error);
}

void
qc_predictor_set_pixel_aspect_ratio(QcPredictor *self, int numerator, int denominator)
{
  qc_preprocessor_set_pixel_aspect_ratio(self->preprocessor, numerator, denominator);
}

/**
 * qc_predictor_take_warning:
 * @self: a predictor
 *
 * Returns: (transfer full) (nullable): why images get no results. It is given only once.
 */
char *
qc_predictor_take_warning(QcPredictor *self)
{
  return g_steal_pointer(&self->warning);
}

/**
 * qc_predictor_get_decoder:
 * @self: a predictor
 *
 * Returns: (transfer none): what reads its model's outputs
 */
QcTensorDecoder *
qc_predictor_get_decoder(QcPredictor *self)
{
  return self->decoder;
}

/**
 * qc_predictor_get_session:
 * @self: a predictor
 *
 * Returns: (transfer none): what runs its model
 */
QcSession *
qc_predictor_get_session(QcPredictor *self)
{
  return self->session;
}

gboolean
qc_predictor_feeds_codes(QcPredictor *self)
{
  return self->feeds_quantized;
}

/* The whole pixels of the image that the region touches. */
static QcBox
find_area(const QcImage *image, const QcBox *region)
{
  int width = qc_image_get_width(image), height = qc_image_get_height(image);

  if (!region)
    return (QcBox){0, 0, width, height};
  return (QcBox){fmax(floor(region->left), 0), fmax(floor(region->top), 0),
                 fmin(ceil(region->right), width), fmin(ceil(region->bottom), height)};
}

QcPreprocessor *
qc_predictor_get_preprocessor(QcPredictor *self)
{
  return self->preprocessor;
}

QcResults *
qc_predictor_decode(QcPredictor *self, const GPtrArray *outputs, const QcImageMapping *mapping,
                    const QcDetectionLimits *limits, guint max_results, GError **error)
{
  QcResults *results =
      qc_tensor_decoder_run(self->decoder, (QcTensor **)outputs->pdata, outputs->len, mapping,
                            limits->min_confidence, limits->max_overlap, max_results, error);
  gboolean classifies = qc_tensor_decoder_get_task(self->decoder) == QC_TASK_CLASSIFY;
  if (results && classifies && max_results > 0 && qc_results_get_length(results) == 0)
    warn_once(self, "its scores are not all finite numbers, so some frames get no class");
  return results;
}

/**
 * qc_predictor_predict:
 * @self: a predictor
 * @image: an image
 * @region: (nullable): the part of it to look at
 * @limits: which detections are kept
 * @max_results: how many classes or boxes at most
 * @error: return location for an error
 *
 * Returns: (transfer full): the results, in the whole image's pixels
 */
QcResults *
qc_predictor_predict(QcPredictor *self, const QcImage *image, const QcBox *region,
                     const QcDetectionLimits *limits, guint max_results, GError **error)
{
  int width = qc_image_get_width(image), height = qc_image_get_height(image);
  QcBox area = find_area(image, region);
  g_autoptr(QcImageMapping) mapping = NULL;

  if (area.right <= area.left || area.bottom <= area.top)
    return qc_results_new(width, height);

  QcImageArea part = {(int)area.left, (int)area.top, (int)(area.right - area.left),
                      (int)(area.bottom - area.top)};
  g_autoptr(QcTensor) sample =
      qc_preprocessor_run_on_area(self->preprocessor, image, part, &mapping, error);
  g_autoptr(GPtrArray) outputs = sample ? qc_session_run(self->session, &sample, 1, error) : NULL;
  return outputs ? qc_predictor_decode(self, outputs, mapping, limits, max_results, error) : NULL;
}

/**
 * qc_predictor_run:
 * @self: a predictor
 * @image: an image
 * @region: (nullable): the part of it to look at
 * @limits: which detections are kept
 * @error: return location for an error
 *
 * Returns: (transfer container) (element-type QcPrediction): the top class, or each object, best
 * first. Boxes are in the whole image's pixels, and lie inside the region.
 */
GArray *
qc_predictor_run(QcPredictor *self, const QcImage *image, const QcBox *region,
                 const QcDetectionLimits *limits, GError **error)
{
  gboolean classifies = qc_tensor_decoder_get_task(self->decoder) == QC_TASK_CLASSIFY;
  g_autoptr(QcResults) results =
      qc_predictor_predict(self, image, region, limits, classifies ? 1 : MAX_DETECTIONS, error);
  if (!results)
    return NULL;

  GArray *predictions = g_array_new(FALSE, FALSE, sizeof(QcPrediction));
  for (guint i = 0; i < qc_results_get_length(results); i++) {
    const QcResult *result = qc_results_get(results, i);
    QcPrediction prediction = {
        .class_id = qc_result_get_class_id(result),
        .confidence = qc_result_get_score(result),
        .box = find_area(image, region),
    };

    prediction.label = qc_tensor_decoder_get_label(self->decoder, prediction.class_id);
    prediction.has_box = qc_result_get_bounds(result, &prediction.box);
    if (prediction.class_id != QC_NO_CLASS)
      g_array_append_val(predictions, prediction);
  }
  return predictions;
}

gboolean
qc_predictor_warm_up(QcPredictor *self, int width, int height, GError **error)
{
  int fixed_width, fixed_height;

  qc_preprocessor_get_size(self->preprocessor, &fixed_width, &fixed_height);
  width = fixed_width ? fixed_width : width;
  height = fixed_height ? fixed_height : height;
  if (width == 0 || height == 0)
    return TRUE;

  g_autoptr(QcTensor) zeros =
      qc_tensor_alloc(QC_DTYPE_UINT8, &(QcShape){2, {height, width}}, error);
  g_autoptr(QcImage) blank =
      zeros ? qc_image_new("GRAY8", width, height, width, qc_tensor_get_bytes(zeros), error) : NULL;
  if (!blank)
    return FALSE;

  g_autoptr(QcResults) results =
      qc_predictor_predict(self, blank, NULL, &(QcDetectionLimits){1, 0}, 0, error);
  return results != NULL;
}
