/* A hundred samples hold too few flips to count. But each one's margins are known, and the held-out
 * ones show how far quantization moves a margin; together they give the chance of a flip. */
#include "base/qc-error.h"
#include "recover/qc-recover.h"
#include "recover/qc-recovery.h"

#include <math.h>

#define RIVALS 4
#define STANDARD_ERRORS 2.58 /* for 99% */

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
expected_scores(const QcExperiment *experiment, guint sample)
{
  return qc_tensor_array(((GPtrArray *)experiment->expected->pdata[sample])->pdata[0]);
}

typedef struct {
  float by_rival[RIVALS];
} Margins;

/* How far the float model's leader is ahead of its rivals in `scores`; infinite if it has fewer. */
static Margins
measure_margins(const QcExperiment *experiment, guint sample, const float *scores)
{
  QcArray exact = expected_scores(experiment, sample);
  gint64 leaders[RIVALS + 1];
  int count = find_leaders(&exact, leaders);
  Margins margins;

  scores = scores ? scores : exact.data;
  for (int i = 0; i < RIVALS; i++)
    margins.by_rival[i] = i + 1 < count ? scores[leaders[0]] - scores[leaders[i + 1]] : INFINITY;
  return margins;
}

typedef struct {
  const QcExperiment *experiment;
  Margins *shifts; /* by sample */
} Survey;

static void
note_shifts(guint sample, GPtrArray *outputs, gpointer data)
{
  const Survey *survey = data;
  Margins exact = measure_margins(survey->experiment, sample, NULL);
  Margins actual =
      measure_margins(survey->experiment, sample, qc_tensor_array(outputs->pdata[0]).data);

  for (int i = 0; i < RIVALS; i++)
    survey->shifts[sample].by_rival[i] =
        isfinite(exact.by_rival[i]) ? actual.by_rival[i] - exact.by_rival[i] : 0;
}

/* The share of the shifts, each taken in both directions, that would overturn these margins. */
static double
chance_of_flip(Margins margins, const Margins *shifts, guint n_shifts)
{
  guint count = 0;

  for (guint sample = 0; sample < n_shifts; sample++) {
    gboolean flips_as_is = FALSE, flips_reversed = FALSE;
    for (int i = 0; i < RIVALS; i++) {
      flips_as_is |= margins.by_rival[i] < -shifts[sample].by_rival[i];
      flips_reversed |= margins.by_rival[i] < shifts[sample].by_rival[i];
    }
    count += flips_as_is + flips_reversed;
  }
  return count / (2.0 * n_shifts);
}

gboolean
qc_expect_flips(const QcExperiment *experiment, const QcScheme *scheme, QcFlips *flips,
                GError **error)
{
  g_autoptr(QcGraph) graph = qc_scheme_emit(scheme, error);
  g_autofree Margins *shifts = g_new0(Margins, experiment->all.end);
  Survey survey = {.experiment = experiment, .shifts = shifts};
  double n = experiment->all.end, sum = 0, squares = 0;

  if (!graph ||
      !qc_experiment_visit(experiment, graph, experiment->held_out, note_shifts, &survey, error))
    return FALSE;
  for (guint sample = 0; sample < experiment->all.end; sample++) {
    double chance = 100 * chance_of_flip(measure_margins(experiment, sample, NULL),
                                         shifts + experiment->fitted.end,
                                         experiment->all.end - experiment->fitted.end);
    sum += chance;
    squares += chance * chance;
  }

  double mean = sum / n,
         reach = STANDARD_ERRORS * sqrt(MAX(squares / n - mean * mean, 0) / (n - 1));
  /* Even if no sample is near a flip, the next one could be a tie, which flips half of the time. */
  *flips = (QcFlips){mean, MAX(mean - reach, 0), mean + MAX(reach, 50 / n)};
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
                 "max-loss takes any model");
}
