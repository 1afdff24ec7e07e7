/* A hundred samples hold too few flips to count. But each one's margins are known, and the held-out
 * ones show how far quantization moves a margin; together they give the chance of a flip. */
#include "base/qc-error.h"
#include "recover/qc-recover.h"
#include "recover/qc-steps.h"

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
expected_scores(const QcTrials *trials, guint sample)
{
  return qc_tensor_array(((GPtrArray *)trials->expected->pdata[sample])->pdata[0]);
}

typedef struct {
  float by_rival[RIVALS];
} Margins;

/* How far the float model's leader is ahead of its rivals in `scores`; infinite if it has fewer. */
static Margins
measure_margins(const QcTrials *trials, guint sample, const float *scores)
{
  QcArray exact = expected_scores(trials, sample);
  gint64 leaders[RIVALS + 1];
  int count = find_leaders(&exact, leaders);
  Margins margins;

  scores = scores ? scores : exact.data;
  for (int i = 0; i < RIVALS; i++)
    margins.by_rival[i] = i + 1 < count ? scores[leaders[0]] - scores[leaders[i + 1]] : INFINITY;
  return margins;
}

typedef struct {
  const QcTrials *trials;
  Margins *moves; /* by sample */
} Survey;

static void
note_moves(guint sample, GPtrArray *outputs, gpointer data)
{
  const Survey *survey = data;
  Margins exact = measure_margins(survey->trials, sample, NULL);
  Margins actual = measure_margins(survey->trials, sample, qc_tensor_array(outputs->pdata[0]).data);

  for (int i = 0; i < RIVALS; i++)
    survey->moves[sample].by_rival[i] =
        isfinite(exact.by_rival[i]) ? actual.by_rival[i] - exact.by_rival[i] : 0;
}

/* The share of the moves, taken either way, that would overturn these margins. */
static double
chance_of_flip(Margins margins, const Margins *moves, guint n_moves)
{
  guint count = 0;

  for (guint trial = 0; trial < 2 * n_moves; trial++) {
    gboolean flipped = FALSE;
    for (int i = 0; i < RIVALS; i++)
      flipped |= margins.by_rival[i] < (trial % 2 ? 1.0f : -1.0f) * moves[trial / 2].by_rival[i];
    count += flipped;
  }
  return count / (2.0 * n_moves);
}

gboolean
qc_expect_flips(const QcTrials *trials, const QcScheme *scheme, QcFlips *flips, GError **error)
{
  g_autoptr(QcGraph) graph = qc_scheme_emit(scheme, error);
  g_autofree Margins *moves = g_new0(Margins, trials->n_samples);
  double n = trials->n_samples, sum = 0, squares = 0;

  if (!graph || !qc_trials_visit_scores(trials, graph, qc_trials_held_out(trials), note_moves,
                                        &(Survey){trials, moves}, error))
    return FALSE;
  for (guint sample = 0; sample < trials->n_samples; sample++) {
    double chance =
        100 * chance_of_flip(measure_margins(trials, sample, NULL), moves + trials->n_fitted,
                             trials->n_samples - trials->n_fitted);
    sum += chance;
    squares += chance * chance;
  }

  double mean = sum / n,
         reach = STANDARD_ERRORS * sqrt(MAX(squares / n - mean * mean, 0) / (n - 1));
  /* Even where no sample is near a flip, one more could have been, with even chances. */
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
                 "`qcore analyze` names the layers for keep-float");
}
