/* Gathering the samples. What is made of them is in qc-measures.c. */
#include "evaluate/qc-evaluator-private.h"

#include "base/qc-error.h"
#include "base/qc-shape.h"

#include <math.h>

/* An mAP needs the unsure boxes too. These are the settings of YOLOX's and YOLOv5's evaluations. */
#define LEAST_SCORE 0.001
#define IOU_THRESHOLD 0.65
#define MAX_BOXES 1000
#define COCO_MAX_DETECTIONS 100
/* The reference's boxes that stand in for labels: those that Ultralytics would draw. */
#define CONFIDENT_SCORE 0.25
#define MAX_CLASSES 20

/**
 * QcEvaluator:
 *
 * Measures a model at its task, sample by sample: with labels, against a reference, or both. One
 * thread may use it at a time.
 */
G_DEFINE_FINAL_TYPE(QcEvaluator, qc_evaluator, G_TYPE_OBJECT)

static void
qc_evaluator_finalize(GObject *object)
{
  QcEvaluator *self = QC_EVALUATOR(object);

  g_clear_object(&self->decoder);
  g_clear_object(&self->reference_decoder);
  g_clear_pointer(&self->classes_by_label, g_hash_table_unref);
  g_hash_table_unref(self->unmatched_labels);
  g_free(self->first_unmatched);
  qc_tally_free(self->labelled);
  qc_tally_free(self->reference_labelled);
  qc_tally_free(self->compared);
  g_array_unref(self->similarities);
  G_OBJECT_CLASS(qc_evaluator_parent_class)->finalize(object);
}

static void
qc_evaluator_class_init(QcEvaluatorClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = qc_evaluator_finalize;
}

static void
qc_evaluator_init(QcEvaluator *self)
{
  self->unmatched_labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  self->labelled = qc_tally_new(COCO_MAX_DETECTIONS);
  self->reference_labelled = qc_tally_new(COCO_MAX_DETECTIONS);
  /* With COCO's limit, a model would disagree with itself on a crowd. */
  self->compared = qc_tally_new(MAX_BOXES);
  self->similarities = g_array_new(FALSE, TRUE, sizeof(QcSimilarity));
}

/**
 * qc_evaluator_new:
 * @decoder: the model's
 * @reference_decoder: (nullable): the reference's, where that is not the same
 * @error: set when the two are for different tasks
 *
 * Returns: (transfer full): an evaluator that has seen nothing yet
 */
QcEvaluator *
qc_evaluator_new(QcTensorDecoder *decoder, QcTensorDecoder *reference_decoder, GError **error)
{
  g_return_val_if_fail(QC_IS_TENSOR_DECODER(decoder), NULL);

  QcTensorDecoder *reference = reference_decoder ? reference_decoder : decoder;
  if (qc_tensor_decoder_get_task(reference) != qc_tensor_decoder_get_task(decoder)) {
    g_set_error(error, QC_ERROR, QC_ERROR_MISMATCH,
                "the model's decoder is %s, but the reference's is %s",
                qc_tensor_decoder_get_name(decoder), qc_tensor_decoder_get_name(reference));
    return NULL;
  }

  QcEvaluator *self = g_object_new(QC_TYPE_EVALUATOR, NULL);
  self->decoder = g_object_ref(decoder);
  self->reference_decoder = g_object_ref(reference);
  self->task = qc_tensor_decoder_get_task(decoder);
  return self;
}

/* "Traffic_Light" is "traffic light". */
static char *
normalize_label(const char *label)
{
  return g_strdelimit(g_ascii_strdown(label, -1), "_-", ' ');
}

static void
note_unmatched_label(QcEvaluator *self, const char *label, int class_id)
{
  const char *name = qc_tensor_decoder_get_label(self->decoder, class_id);

  g_hash_table_add(self->unmatched_labels, g_strdup(label));
  if (!self->first_unmatched)
    self->first_unmatched = name ? g_strdup_printf("'%s' counts as '%s'", label, name)
                                 : g_strdup_printf("'%s' counts as class %d", label, class_id);
}

/* Numbering differs between datasets and models, as with DETR's 91 classes for COCO's 80. So a name
 * that the model knows decides. Otherwise a dataset's numbers skip the model's background. */
static int
find_model_class(QcEvaluator *self, const QcResult *truth)
{
  guint first = qc_tensor_decoder_get_first_class(self->decoder);
  gint64 by_number = (gint64)qc_result_get_class_id(truth) + first;
  const char *label = qc_result_get_label(truth), *name;
  gpointer by_name;

  if (qc_result_get_class_id(truth) == QC_NO_CLASS || by_number > G_MAXINT)
    return QC_NO_CLASS;
  if (!label || g_strcmp0(label, qc_tensor_decoder_get_label(self->decoder, by_number)) == 0)
    return by_number;
  if (!self->classes_by_label) {
    self->classes_by_label = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int class_id = first; (name = qc_tensor_decoder_get_label(self->decoder, class_id));
         class_id++)
      g_hash_table_insert(self->classes_by_label, normalize_label(name), GINT_TO_POINTER(class_id));
  }

  g_autofree char *key = normalize_label(label);
  if (g_hash_table_lookup_extended(self->classes_by_label, key, NULL, &by_name))
    return GPOINTER_TO_INT(by_name);
  note_unmatched_label(self, label, (int)by_number);
  return by_number;
}

static void
note_label(QcEvaluator *self, int class_id)
{
  guint n_classes = qc_tensor_decoder_get_n_classes(self->decoder);

  self->n_unknown_labels += n_classes > 0 && class_id >= (gint64)n_classes;
}

static void
add_detections(QcEvaluator *self, const QcResults *results, const QcResults *reference,
               const QcResults *truth)
{
  if (truth) {
    g_autofree int *classes = g_new(int, qc_results_get_length(truth));

    for (guint i = 0; i < qc_results_get_length(truth); i++) {
      classes[i] = find_model_class(self, qc_results_get(truth, i));
      note_label(self, classes[i]);
    }
    qc_tally_add_boxes(self->labelled, results, truth, classes);
    if (reference)
      qc_tally_add_boxes(self->reference_labelled, reference, truth, classes);
  }
  if (reference) {
    g_autofree int *classes = g_new(int, qc_results_get_length(reference));

    for (guint i = 0; i < qc_results_get_length(reference); i++) {
      const QcResult *box = qc_results_get(reference, i);

      classes[i] =
          qc_result_get_score(box) >= CONFIDENT_SCORE ? qc_result_get_class_id(box) : QC_NO_CLASS;
    }
    qc_tally_add_boxes(self->compared, results, reference, classes);
  }
}

/* The total variation distance, over the reference's best classes: the share of its probability
 * that the model gives to other classes. */
static double
measure_moved_probability(const QcResults *results, const QcResults *reference)
{
  double moved = 0, total = 0;

  for (guint i = 0; i < qc_results_get_length(reference); i++) {
    const QcResult *expected = qc_results_get(reference, i);
    double kept = 0;

    for (guint j = 0; j < qc_results_get_length(results); j++)
      if (qc_result_get_class_id(qc_results_get(results, j)) == qc_result_get_class_id(expected))
        kept = qc_result_get_score(qc_results_get(results, j));
    moved += fmax(qc_result_get_score(expected) - kept, 0);
    total += qc_result_get_score(expected);
  }
  return moved / fmax(total, 1); /* independent sigmoids may sum to more than 1 */
}

static gboolean
add_classes(QcEvaluator *self, const QcResults *results, const QcResults *reference,
            const QcResults *truth, GError **error)
{
  const QcResult *label = truth ? qc_results_get(truth, 0) : NULL;

  if (reference && qc_results_get_length(reference) == 0)
    return qc_fail(error, QC_ERROR_INVALID_DATA,
                   "the reference's scores are not all finite numbers");
  if (label && qc_result_get_class_id(label) != QC_NO_CLASS) {
    note_label(self, qc_result_get_class_id(label));
    qc_tally_add_class(self->labelled, results, qc_result_get_class_id(label));
    if (reference)
      qc_tally_add_class(self->reference_labelled, reference, qc_result_get_class_id(label));
  }
  if (reference) {
    qc_tally_add_class(self->compared, results,
                       qc_result_get_class_id(qc_results_get(reference, 0)));
    self->moved_probability += measure_moved_probability(results, reference);
  }
  return TRUE;
}

/* Leaves `map` NULL where `results` is. */
static gboolean
draw_class_map(const QcResults *results, QcTensor **map, GError **error)
{
  if (!results)
    return TRUE;
  if (qc_results_get_length(results) == 0)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "there is no map of classes to measure");
  *map = qc_result_get_mask(qc_results_get(results, 0), error);
  return *map != NULL;
}

/* With two classes, masks are mostly saved in black and white, and 255 is then not void. */
static gboolean
check_true_map(QcEvaluator *self, guint8 *classes, gsize count, GError **error)
{
  guint n_classes = qc_tensor_decoder_get_n_classes(self->decoder);
  gboolean numbered = FALSE, grey = FALSE;

  for (gsize i = 0; n_classes == 2 && i < count; i++) {
    numbered = numbered || classes[i] == 1;
    grey = grey || (classes[i] >= 128 && classes[i] < QC_MASK_VOID);
  }
  for (gsize i = 0; n_classes > 0 && i < count; i++)
    if (n_classes == 2 && (grey || !numbered) && (grey || classes[i] == QC_MASK_VOID))
      classes[i] = classes[i] >= 128;
    else if (classes[i] >= n_classes && classes[i] != QC_MASK_VOID)
      return qc_fail(error, QC_ERROR_MISMATCH,
                     "the mask has class %d, but the model has %u classes", classes[i], n_classes);
  return TRUE;
}

static gboolean
add_maps(QcEvaluator *self, const QcResults *results, const QcResults *reference,
         const QcResults *truth, GError **error)
{
  g_autoptr(QcTensor) map = NULL, reference_map = NULL, true_map = NULL;

  if (!draw_class_map(results, &map, error) || !draw_class_map(reference, &reference_map, error) ||
      !draw_class_map(truth, &true_map, error))
    return FALSE;

  const guint8 *classes = qc_tensor_array(map).data;
  const guint8 *reference_classes = reference_map ? qc_tensor_array(reference_map).data : NULL;
  gsize count = qc_shape_count(qc_tensor_shape(map));
  if (true_map) {
    guint8 *true_classes = qc_tensor_array(true_map).data;

    if (!check_true_map(self, true_classes, count, error))
      return FALSE;
    qc_tally_add_pixels(self->labelled, classes, true_classes, count);
    if (reference_classes)
      qc_tally_add_pixels(self->reference_labelled, reference_classes, true_classes, count);
  }
  if (reference_classes)
    qc_tally_add_pixels(self->compared, classes, reference_classes, count);
  return TRUE;
}

static void
add_similarities(QcEvaluator *self, QcTensor **actual, QcTensor **expected, gsize count)
{
  gboolean sizes_differ = FALSE;

  g_array_set_size(self->similarities, MAX(count, self->similarities->len));
  for (gsize i = 0; i < count; i++) {
    qc_similarity_add(&g_array_index(self->similarities, QcSimilarity, i), actual[i], expected[i]);
    sizes_differ |=
        qc_shape_count(qc_tensor_shape(actual[i])) != qc_shape_count(qc_tensor_shape(expected[i]));
  }
  self->n_unequal_sizes += sizes_differ;
}

static QcTensor *
find_embedding(const QcResults *results)
{
  const QcResult *first = results ? qc_results_get(results, 0) : NULL;

  return first ? qc_result_get_embedding(first) : NULL;
}

static gboolean
has_nan(QcTensor **tensors, gsize count)
{
  for (gsize i = 0; i < count; i++)
    if (qc_tensor_has_nan(tensors[i]))
      return TRUE;
  return FALSE;
}

static gboolean
check_truth_size(const QcResults *truth, const QcImageMapping *mapping, GError **error)
{
  int width, height, true_width, true_height;

  qc_image_mapping_get_image_size(mapping, &width, &height);
  qc_results_get_size(truth, &true_width, &true_height);
  if (width != true_width || height != true_height)
    return qc_fail(error, QC_ERROR_MISMATCH, "the labels are for %d by %d pixels, not %d by %d",
                   true_width, true_height, width, height);
  return TRUE;
}

static QcResults *
decode(QcTensorDecoder *decoder, QcTensor **outputs, gsize n_outputs, const QcImageMapping *mapping,
       GError **error)
{
  guint max_results =
      qc_tensor_decoder_get_task(decoder) == QC_TASK_DETECT ? MAX_BOXES : MAX_CLASSES;

  return qc_tensor_decoder_run(decoder, outputs, n_outputs, mapping, LEAST_SCORE, IOU_THRESHOLD,
                               max_results, error);
}

static gboolean
add_results(QcEvaluator *self, const QcResults *results, const QcResults *reference,
            const QcResults *truth, GError **error)
{
  QcTensor *embedding = find_embedding(results), *expected = find_embedding(reference);

  if (self->task == QC_TASK_CLASSIFY)
    return add_classes(self, results, reference, truth, error);
  if (self->task == QC_TASK_SEGMENT)
    return add_maps(self, results, reference, truth, error);
  if (self->task == QC_TASK_DETECT)
    add_detections(self, results, reference, truth);
  else if (self->task == QC_TASK_EMBED && embedding && expected)
    add_similarities(self, &embedding, &expected, 1);
  return TRUE;
}

/**
 * qc_evaluator_add:
 * @self: an evaluator
 * @outputs: (array length=n_outputs): the model's outputs for one sample
 * @n_outputs: their number
 * @reference_outputs: (array length=n_reference_outputs) (nullable): the reference's for the same
 * @n_reference_outputs: their number, or 0 without a reference
 * @mapping: where the image lies in that sample
 * @truth: (nullable): the image's labels, as from qc_dataset_load_truth()
 * @error: set when the outputs or labels do not fit, or the reference gives NaN
 *
 * Returns: whether the sample was counted
 */
gboolean
qc_evaluator_add(QcEvaluator *self, QcTensor **outputs, gsize n_outputs,
                 QcTensor **reference_outputs, gsize n_reference_outputs,
                 const QcImageMapping *mapping, const QcResults *truth, GError **error)
{
  g_return_val_if_fail(QC_IS_EVALUATOR(self) && mapping != NULL, FALSE);

  gboolean has_positions = self->task == QC_TASK_DETECT || self->task == QC_TASK_SEGMENT;
  if (truth && has_positions && !check_truth_size(truth, mapping, error))
    return FALSE;
  if (has_nan(reference_outputs, n_reference_outputs))
    return qc_fail(error, QC_ERROR_INVALID_DATA,
                   "the reference's outputs hold NaN, so nothing can be compared with them");

  g_autoptr(QcResults) results = decode(self->decoder, outputs, n_outputs, mapping, error);
  g_autoptr(QcResults) reference = NULL;
  if (!results)
    return FALSE;
  if (n_reference_outputs > 0) {
    reference =
        decode(self->reference_decoder, reference_outputs, n_reference_outputs, mapping, error);
    if (!reference)
      return FALSE;
  }
  if (!add_results(self, results, reference, truth, error))
    return FALSE;

  /* A detector falls back on its tensors while the reference has found nothing. */
  gboolean compares_tensors = self->task == QC_TASK_NONE || self->task == QC_TASK_DETECT;
  if (compares_tensors && n_reference_outputs == n_outputs)
    add_similarities(self, outputs, reference_outputs, n_outputs);
  self->n_samples++;
  self->n_labelled += truth && (has_positions || self->task == QC_TASK_CLASSIFY);
  self->n_compared += reference != NULL;
  self->n_with_nan += has_nan(outputs, n_outputs);
  return TRUE;
}

guint64
qc_evaluator_get_n_samples(QcEvaluator *self)
{
  return self->n_samples;
}

guint64
qc_evaluator_get_n_labelled(QcEvaluator *self)
{
  return self->n_labelled;
}
