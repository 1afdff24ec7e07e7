#include "results/qc-predictor.h"

#include "base/qc-error.h"
#include "image/qc-image-private.h"
#include "image/qc-preprocessor-private.h"
#include "results/qc-class-names.h"
#include "results/qc-results-private.h"

#include <math.h>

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
  QcDecoder decoder;
  gboolean feeds_codes;
  char *labels_path;
  GStrv labels;
  int n_labels;
  gboolean decoder_chosen, warned;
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
  g_free(self->labels_path);
  g_free(self->warning);
  g_strfreev(self->labels);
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
  g_return_val_if_fail(QC_IS_MODEL(model) && qc_model_get_n_inputs(model) == 1, NULL);

  g_autoptr(QcPredictor) self = g_object_new(QC_TYPE_PREDICTOR, NULL);
  self->decoder = decoder;
  self->preprocessor = qc_preprocessor_new(description, error);
  if (!self->preprocessor)
    return NULL;
  self->model = qc_model_take_codes_from(model, self->preprocessor);
  self->feeds_codes = self->model != model;
  self->session = qc_session_new(self->model, backend, threads, error);
  return self->session ? g_steal_pointer(&self) : NULL;
}

gboolean
qc_predictor_load_labels(QcPredictor *self, const char *path, GError **error)
{
  g_return_val_if_fail(self->labels_path == NULL, FALSE);

  self->labels_path = g_strdup(path);
  self->labels = qc_class_names_load(path, error);
  self->n_labels = self->labels ? g_strv_length(self->labels) : 0;
  return self->labels != NULL;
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

static void
warn_once(QcPredictor *self, const char *cause)
{
  if (!self->warned)
    self->warning = g_strdup_printf("%s: %s", qc_model_get_name(self->model), cause);
  self->warned = TRUE;
}

static void
choose_decoder(QcPredictor *self, const GPtrArray *outputs, int width, int height)
{
  self->decoder_chosen = TRUE;
  self->decoder = qc_choose_decoder(self->model, outputs, width, height);
  if (self->decoder != QC_DECODER_AUTO)
    return;

  g_autofree char *shapes = qc_describe_outputs(outputs);
  g_autofree char *cause =
      g_strdup_printf("nothing is decoded, since its outputs (%s) do not show what they are; set "
                      "decoder, or use qexec for the tensors",
                      shapes);
  warn_once(self, cause);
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
  return self->feeds_codes;
}

static gboolean
attach_labels(const QcPredictor *self, const QcDecoded *decoded, GError **error)
{
  int unnamed = decoded->n_classes - self->n_labels;

  if (!self->labels)
    return TRUE;
  if (unnamed != 0 && !(unnamed == 1 && decoded->has_background)) {
    g_auto(GStrv) names = qc_class_names_load_for(self->labels_path, decoded->n_classes, error);

    return names != NULL;
  }
  for (guint i = 0; i < decoded->predictions->len; i++) {
    QcPrediction *prediction = &g_array_index(decoded->predictions, QcPrediction, i);
    prediction->label = self->labels[prediction->class_id - unnamed];
  }
  return TRUE;
}

static double
map_back(const QcAxisMap *map, double position, double start, double end)
{
  return CLAMP(start + position * map->scale + map->offset, start, end);
}

/* A box that lay wholly in a letterbox's border is dropped. */
static void
map_boxes(GArray *predictions, const QcAxisMap *x, const QcAxisMap *y, QcBox area)
{
  for (guint i = predictions->len; i-- > 0;) {
    QcPrediction *prediction = &g_array_index(predictions, QcPrediction, i);
    QcBox box = prediction->box;

    if (prediction->has_box)
      box = (QcBox){map_back(x, box.left, area.left, area.right),
                    map_back(y, box.top, area.top, area.bottom),
                    map_back(x, box.right, area.left, area.right),
                    map_back(y, box.bottom, area.top, area.bottom)};
    else
      box = area;
    prediction->box = box;
    if (box.right <= box.left || box.bottom <= box.top)
      g_array_remove_index(predictions, i);
  }
}

static QcBox
find_area(const QcImage *image, const QcBox *region)
{
  if (!region)
    return (QcBox){0, 0, image->width, image->height};
  return (QcBox){fmax(floor(region->left), 0), fmax(floor(region->top), 0),
                 fmin(ceil(region->right), image->width),
                 fmin(ceil(region->bottom), image->height)};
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
  g_autoptr(GArray) predictions = g_array_new(FALSE, FALSE, sizeof(QcPrediction));
  QcDecoded decoded = {.predictions = predictions};
  QcBox area = find_area(image, region);
  QcAxisMap x, y;

  if (area.right <= area.left || area.bottom <= area.top)
    return g_steal_pointer(&predictions);

  QcImage part = *image;
  part.pixels = qc_image_row(image, (int)area.top) + (int)area.left * image->format->size;
  part.width = (int)(area.right - area.left);
  part.height = (int)(area.bottom - area.top);
  if (!qc_preprocessor_map(self->preprocessor, part.width, part.height, &x, &y, error))
    return NULL;

  g_autoptr(QcTensor) sample = qc_preprocessor_run(self->preprocessor, &part, error);
  g_autoptr(GPtrArray) outputs = sample ? qc_session_run(self->session, &sample, 1, error) : NULL;
  if (!outputs)
    return NULL;
  if (self->decoder == QC_DECODER_AUTO && !self->decoder_chosen)
    choose_decoder(self, outputs, x.size, y.size);
  if (self->decoder == QC_DECODER_AUTO)
    return g_steal_pointer(&predictions);
  if (!qc_decode_outputs(self->model, outputs, self->decoder, x.size, y.size,
                         limits->min_confidence, &decoded, error)) {
    g_prefix_error(error, "%s: ", qc_model_get_name(self->model));
    return NULL;
  }
  if (decoded.warning)
    warn_once(self, decoded.warning);
  qc_suppress_overlaps(predictions, limits->max_overlap);
  map_boxes(predictions, &x, &y, area);
  return attach_labels(self, &decoded, error) ? g_steal_pointer(&predictions) : NULL;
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

  g_autoptr(QcImage) blank = qc_image_alloc(width, height, error);
  if (!blank)
    return FALSE;
  memset(blank->pixels, 0, blank->stride * height);

  g_autoptr(GArray) predictions =
      qc_predictor_run(self, blank, NULL, &(QcDetectionLimits){1, 0}, error);
  return predictions != NULL;
}
