/* A hundred samples hold too few flips to count. But each one's margins are known, and the held-out
 * ones show how far quantization moves a margin; together they give the chance of a flip. */
#include "base/qc-error.h"
#include "recover/qc-recover.h"
#include "recover/qc-steps.h"

#include <math.h>

#define RIVALS 4

/* The leading class first. */
static int
find_leaders(const QcArray *scores, gint64 leaders[RIVALS + 1])
{
  const float *values = scores->data;
  int found = 0;

  for (gint64 i = 0; i < qc_shape_product(&scores->shape, 1, scores->shape.rank); i++) {
    int place = found;
    for (; place > 0 && values[i] > values[leaders[place - 1]]; place--)
      if (place <= RIVALS)
        leaders[place] = leaders[place - 1];
    if (place <= RIVALS)
      leaders[place] = i;
    found = MIN(found + 1, RIVALS + 1);
  }
  return found;
}

static QcArray
expected_scores(const QcTrials *trials, guint sample)
{
  return qc_tensor_array(((GPtrArray *)trials->expected->pdata[sample])->pdata[0]);
}

typedef struct {
  const QcTrials *trials;
  double *variances; /* of the margins' errors, by sample */
} Margins;

static void
compare_margins(guint sample, GPtrArray *outputs, gpointer data)
{
  const Margins *margins = data;
  QcArray scores = expected_scores(margins->trials, sample);
  const float *exact = scores.data, *actual = qc_tensor_array(outputs->pdata[0]).data;
  gint64 leaders[RIVALS + 1];
  int count = find_leaders(&scores, leaders);

  for (int i = 1; i < count; i++) {
    double moved =
        (actual[leaders[0]] - actual[leaders[i]]) - (exact[leaders[0]] - exact[leaders[i]]);
    margins->variances[sample] += moved * moved / (count - 1);
  }
}

static double
chance_of_flip(const QcArray *scores, double deviation)
{
  const float *values = scores->data;
  gint64 leaders[RIVALS + 1];
  double holds = 1;

  for (int i = 1, count = find_leaders(scores, leaders); i < count && deviation > 0; i++)
    holds *= erfc((values[leaders[i]] - values[leaders[0]]) / (deviation * G_SQRT2)) / 2;
  return 1 - holds;
}

gboolean
qc_expect_flips(const QcTrials *trials, const QcGraph *quantized, double *flips, GError **error)
{
  g_autofree double *variances = g_new0(double, trials->n_samples);
  QcPart held_out = qc_trials_held_out(trials);
  double variance = 0;

  if (!qc_trials_visit_scores(trials, quantized, held_out, compare_margins,
                              &(Margins){trials, variances}, error))
    return FALSE;
  for (guint sample = held_out.first; sample < held_out.end; sample++)
    variance += variances[sample] / (held_out.end - held_out.first);

  *flips = 0;
  for (guint sample = 0; sample < trials->n_samples; sample++) {
    QcArray scores = expected_scores(trials, sample);
    *flips += 100 * chance_of_flip(&scores, sqrt(variance)) / trials->n_samples;
  }
  return TRUE;
}

gboolean
qc_graph_check_classifier(const QcGraph *graph, GError **error)
{
  const QcValue *output = graph->outputs->len ? graph->outputs->pdata[0] : NULL;
  int n_long_axes = 0;

  for (int axis = 1; output && axis < output->shape.rank; axis++)
    n_long_axes += output->shape.dims[axis] != 1;
  if (n_long_axes == 1 && output->dtype == QC_DTYPE_FLOAT32)
    return TRUE;
  return qc_fail(error, QC_ERROR_INVALID_OPTION,
                 "max-flips needs a classifier, whose first output is a score for each class; "
                 "`qcore analyze` names the layers for keep-float");
}
