#include "evaluate/qc-tally.h"

#include "evaluate/qc-average-precision.h"

#include <math.h>

typedef struct {
  guint64 n_truths;
  guint64 n_right, n_in_top5; /* images; or for `n_right`, pixels */
  guint64 n_predicted;        /* pixels */
  GArray *matches;            /* QcMatch */
} Class;

struct _QcTally {
  GTree *classes; /* number to Class */
  guint max_detections;
};

static int
compare_numbers(gconstpointer a, gconstpointer b, gpointer unused)
{
  int first = GPOINTER_TO_INT(a), second = GPOINTER_TO_INT(b);

  return (first > second) - (first < second);
}

static void
free_class(gpointer data)
{
  g_array_unref(((Class *)data)->matches);
  g_free(data);
}

QcTally *
qc_tally_new(guint max_detections)
{
  QcTally *self = g_new(QcTally, 1);

  self->max_detections = max_detections;
  self->classes = g_tree_new_full(compare_numbers, NULL, NULL, free_class);
  return self;
}

void
qc_tally_free(QcTally *self)
{
  g_tree_unref(self->classes);
  g_free(self);
}

static Class *
ensure_class(QcTally *self, int class_id)
{
  Class *class = g_tree_lookup(self->classes, GINT_TO_POINTER(class_id));

  if (!class) {
    class = g_new0(Class, 1);
    class->matches = g_array_new(FALSE, FALSE, sizeof(QcMatch));
    g_tree_insert(self->classes, GINT_TO_POINTER(class_id), class);
  }
  return class;
}

void
qc_tally_add_class(QcTally *self, const QcResults *results, int true_class)
{
  Class *class = ensure_class(self, true_class);

  class->n_truths++;
  for (guint place = 0; place < MIN(qc_results_get_length(results), 5); place++)
    if (qc_result_get_class_id(qc_results_get(results, place)) == true_class) {
      class->n_right += place == 0;
      class->n_in_top5++;
      return;
    }
}

/* `classes` may be NULL, for the results' own. */
static GArray *
select_boxes(const QcResults *results, const int *classes, int wanted)
{
  GArray *boxes = g_array_new(FALSE, FALSE, sizeof(QcScoredBox));

  for (guint i = 0; i < qc_results_get_length(results); i++) {
    const QcResult *result = qc_results_get(results, i);
    QcScoredBox box = {.score = qc_result_get_score(result), .crowd = qc_result_is_crowd(result)};
    int class_id = classes ? classes[i] : qc_result_get_class_id(result);

    if (class_id == wanted && qc_result_get_bounds(result, &box.box))
      g_array_append_val(boxes, box);
  }
  return boxes;
}

void
qc_tally_add_boxes(QcTally *self, const QcResults *results, const QcResults *truth,
                   const int *true_classes)
{
  g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
  guint n_results = qc_results_get_length(results);

  g_hash_table_add(done, GINT_TO_POINTER(QC_NO_CLASS));
  for (guint i = 0; i < n_results + qc_results_get_length(truth); i++) {
    int class_id = i < n_results ? qc_result_get_class_id(qc_results_get(results, i))
                                 : true_classes[i - n_results];
    if (!g_hash_table_add(done, GINT_TO_POINTER(class_id)))
      continue;

    g_autoptr(GArray) detections = select_boxes(results, NULL, class_id);
    g_autoptr(GArray) truths = select_boxes(truth, true_classes, class_id);
    Class *class = ensure_class(self, class_id);

    for (guint j = 0; j < truths->len; j++)
      class->n_truths += !g_array_index(truths, QcScoredBox, j).crowd;
    g_array_set_size(detections, MIN(detections->len, self->max_detections));
    qc_match_boxes(detections, truths, class->matches);
  }
}

void
qc_tally_add_pixels(QcTally *self, const guint8 *classes, const guint8 *true_classes, gsize count)
{
  guint64 truths[QC_MASK_VOID] = {0}, predicted[QC_MASK_VOID] = {0}, right[QC_MASK_VOID] = {0};

  for (gsize i = 0; i < count; i++)
    if (classes[i] != QC_MASK_VOID && true_classes[i] != QC_MASK_VOID) {
      truths[true_classes[i]]++;
      predicted[classes[i]]++;
      right[classes[i]] += classes[i] == true_classes[i];
    }
  for (int class_id = 0; class_id < QC_MASK_VOID; class_id++)
    if (truths[class_id] + predicted[class_id] > 0) {
      Class *class = ensure_class(self, class_id);

      class->n_truths += truths[class_id];
      class->n_predicted += predicted[class_id];
      class->n_right += right[class_id];
    }
}

/* From 0 to 1, or NaN. */
static double
measure_class(Class *class, QcTallyMeasure measure)
{
  if (measure == QC_TALLY_MIOU)
    return (double)class->n_right / (double)(class->n_truths + class->n_predicted - class->n_right);
  if (class->n_truths == 0)
    return NAN;
  if (measure == QC_TALLY_TOP1)
    return (double)class->n_right / (double)class->n_truths;
  if (measure == QC_TALLY_TOP5)
    return (double)class->n_in_top5 / (double)class->n_truths;
  return qc_average_precision(class->matches, class->n_truths,
                              measure == QC_TALLY_MAP ? QC_N_IOU_THRESHOLDS : 1);
}

double
qc_tally_get(QcTally *self, QcTallyMeasure measure, int class_id)
{
  double sum = 0, weights = 0;

  if (class_id != QC_NO_CLASS) {
    Class *class = g_tree_lookup(self->classes, GINT_TO_POINTER(class_id));

    return class ? 100 * measure_class(class, measure) : NAN;
  }
  for (GTreeNode *node = g_tree_node_first(self->classes); node; node = g_tree_node_next(node)) {
    Class *class = g_tree_node_value(node);

    /* Top-1 and top-5 count each image alike, and the others each class. */
    if (measure == QC_TALLY_TOP1 || measure == QC_TALLY_TOP5) {
      sum += (double)(measure == QC_TALLY_TOP1 ? class->n_right : class->n_in_top5);
      weights += (double)class->n_truths;
      continue;
    }

    double value = measure_class(class, measure);
    if (!isnan(value)) {
      sum += value;
      weights++;
    }
  }
  return weights > 0 ? 100 * sum / weights : NAN;
}

double
qc_tally_get_pooled_map(QcTally *self)
{
  g_autoptr(GArray) matches = g_array_new(FALSE, FALSE, sizeof(QcMatch));
  Class all = {.matches = matches};

  for (GTreeNode *node = g_tree_node_first(self->classes); node; node = g_tree_node_next(node)) {
    const Class *class = g_tree_node_value(node);

    all.n_truths += class->n_truths;
    g_array_append_vals(matches, class->matches->data, class->matches->len);
  }
  return 100 * measure_class(&all, QC_TALLY_MAP);
}

int
qc_tally_next_class(QcTally *self, int class_id)
{
  GTreeNode *node = g_tree_upper_bound(self->classes, GINT_TO_POINTER(class_id));

  return node ? GPOINTER_TO_INT(g_tree_node_key(node)) : QC_NO_CLASS;
}

guint64
qc_tally_count_truths(QcTally *self, int class_id)
{
  const Class *class = g_tree_lookup(self->classes, GINT_TO_POINTER(class_id));

  return class ? class->n_truths : 0;
}
