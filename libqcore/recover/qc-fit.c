#include "recover/qc-fit.h"

#include "threads/qc-parallel.h"

#include <math.h>

/* Longer rows of weights are fitted in blocks, one after another. */
#define MOST_PER_BLOCK 1280
#define LEAST_DAMPING 0.01f
/* Fewer places for each weight need more damping. */
#define DAMPING_PER_RATIO 0.5f
/* A group with fewer weights is not worth sharing among threads. */
#define LARGE_GROUP 4096

typedef struct {
  const QcFitProblem *problem;
  QcFitResult *results;
  float *means; /* of the inputs */
  float *drift; /* of the outputs */
  gint64 block_size, n_blocks;
  QcCovariance *covariances;
  gboolean factored;
} Fitting;

static double
mean_of(const float *values, gint64 count)
{
  double sum = 0;

  for (gint64 i = 0; i < count; i++)
    sum += values[i];
  return sum / (double)count;
}

/* A bias takes up the means, so the weights need fit only what varies. */
static float *
centre_inputs(const QcFitProblem *problem)
{
  float *means = g_new0(float, problem->inputs.rows);

  for (gint64 row = 0; problem->has_bias && row < problem->inputs.rows; row++) {
    float *values = qc_matrix_at(problem->inputs, row, 0),
          mean = mean_of(values, problem->n_fitted);
    for (gint64 i = 0; i < problem->inputs.columns; i++)
      values[i] -= mean;
    means[row] = mean;
  }
  return means;
}

static QcMatrix
block_inputs(const Fitting *fitting, gint64 block)
{
  gint64 first = block * fitting->block_size;

  return qc_matrix_rows(fitting->problem->inputs, first,
                        MIN(fitting->block_size, fitting->problem->inputs.rows - first));
}

static gboolean
factor_block(gpointer data, guint block, guint thread, GError **error)
{
  Fitting *fitting = data;
  QcMatrix inputs = qc_matrix_columns(block_inputs(fitting, block), 0, fitting->problem->n_fitted);
  float damping = LEAST_DAMPING + DAMPING_PER_RATIO * (float)inputs.rows / (float)inputs.columns;

  if (!qc_covariance_init(&fitting->covariances[block], inputs, damping,
                          fitting->problem->cancellable))
    g_atomic_int_set(&fitting->factored, FALSE);
  return TRUE;
}

/* Adds to `errors` what a block's weights miss by differing from the exact ones. */
static gboolean
add_block_error(const Fitting *fitting, gint64 block, QcMatrix weights, float *errors)
{
  QcMatrix inputs = block_inputs(fitting, block);
  gint64 first = block * fitting->block_size;
  g_autofree float *lost = g_new(float, weights.rows *inputs.rows);

  for (gint64 row = 0; row < weights.rows; row++)
    for (gint64 i = 0; i < inputs.rows; i++)
      lost[row * inputs.rows + i] = *qc_matrix_at(fitting->problem->exact, row, first + i) -
                                    *qc_matrix_at(weights, row, first + i);
  g_autofree float *missed = qc_matrix_multiply(qc_matrix_dense(lost, weights.rows, inputs.rows),
                                                inputs, fitting->problem->cancellable);
  for (gint64 i = 0; missed && i < weights.rows * inputs.columns; i++)
    errors[i] += missed[i];
  return missed != NULL;
}

/* Quantizes a block's weights so that they also remove `errors` from the outputs, if it is given.
 */
static gboolean
round_block(const Fitting *fitting, gint64 block, QcMatrix weights, float *errors)
{
  QcMatrix inputs = block_inputs(fitting, block);
  gint64 n_fitted = fitting->problem->n_fitted;
  g_autofree float *pull = NULL;

  if (errors) {
    QcMatrix all_errors = qc_matrix_dense(errors, weights.rows, inputs.columns);
    pull = qc_matrix_multiply(qc_matrix_columns(all_errors, 0, n_fitted),
                              qc_matrix_transposed(qc_matrix_columns(inputs, 0, n_fitted)),
                              fitting->problem->cancellable);
    if (!pull)
      return FALSE;
  }
  qc_round_compensated(&fitting->covariances[block], &fitting->problem->quantization, pull,
                       qc_matrix_columns(weights, block * fitting->block_size, inputs.rows),
                       fitting->problem->cancellable);
  return TRUE;
}

/* Sets each bias from the fitted places, unless `kept` gives it, and scores the held-out ones. */
static double
score(const Fitting *fitting, const float *errors, QcMatrix weights, const float *kept,
      float *shift)
{
  const QcFitProblem *problem = fitting->problem;
  gint64 n_places = problem->inputs.columns;
  double total = 0;

  for (gint64 row = 0; row < weights.rows; row++, errors += n_places) {
    double of_means = 0;
    for (gint64 i = 0; i < weights.columns; i++)
      of_means += (*qc_matrix_at(problem->exact, row, i) - *qc_matrix_at(weights, row, i)) *
                  fitting->means[i];
    shift[row] = kept ? kept[row] : of_means + mean_of(errors, problem->n_fitted);

    double offset = of_means - shift[row];
    for (gint64 i = problem->n_fitted; i < n_places; i++)
      total += (errors[i] + offset) * (errors[i] + offset);
  }
  return total;
}

static void
copy_matrix(QcMatrix to, QcMatrix from)
{
  for (gint64 row = 0; row < to.rows; row++)
    memcpy(qc_matrix_at(to, row, 0), qc_matrix_at(from, row, 0), to.columns * sizeof(float));
}

/* QC_FIT_BIAS also scores QC_FIT_KEEP, which has the same weights. */
static void
compute_fit(const Fitting *fitting, QcFit fit)
{
  static const float drift_shares[QC_N_FITS] = {
      [QC_FIT_HALF_DRIFT] = 0.5f, [QC_FIT_WHOLE_DRIFT] = 1};
  const QcFitProblem *problem = fitting->problem;
  QcFitResult *result = &fitting->results[fit], *kept = &fitting->results[QC_FIT_KEEP];
  gint64 count = problem->exact.rows * problem->inputs.columns;
  float aim = drift_shares[fit];
  gboolean rounds = fit >= QC_FIT_COMPENSATED;
  g_autofree float *errors = g_try_new0(float, count);

  if (!errors || (rounds && !fitting->factored))
    return;
  for (gint64 i = 0; i < count; i++)
    errors[i] = aim * fitting->drift[i];
  copy_matrix(result->weights, rounds ? problem->exact : problem->weights);
  for (gint64 block = 0; block < fitting->n_blocks; block++) {
    float *to_remove = aim > 0 || block > 0 ? errors : NULL;
    if (rounds && !round_block(fitting, block, result->weights, to_remove))
      return;
    if (!add_block_error(fitting, block, result->weights, errors))
      return;
  }
  for (gint64 i = 0; i < count; i++)
    errors[i] += (1 - aim) * fitting->drift[i];

  result->held_out_error = score(fitting, errors, result->weights,
                                 problem->has_bias ? NULL : problem->shift, result->shift);
  if (fit == QC_FIT_BIAS) {
    copy_matrix(kept->weights, problem->weights);
    kept->held_out_error = score(fitting, errors, kept->weights, problem->shift, kept->shift);
  }
}

/* The slowest fits come first. */
static gboolean
try_fit(gpointer data, guint index, guint thread, GError **error)
{
  compute_fit(data, QC_N_FITS - 1 - index);
  return TRUE;
}

gboolean
qc_fit_group(const QcFitProblem *problem, QcFitResult *results, GError **error)
{
  gint64 depth = problem->inputs.rows, n_blocks = (depth + MOST_PER_BLOCK - 1) / MOST_PER_BLOCK;
  guint threads = problem->exact.rows * depth >= LARGE_GROUP ? problem->threads : 1;
  GCancellable *cancellable = problem->cancellable;
  g_autofree float *means = centre_inputs(problem);
  g_autofree float *drift = qc_matrix_multiply(problem->exact, problem->drift, cancellable);
  g_autofree QcCovariance *covariances = g_new0(QcCovariance, n_blocks);
  Fitting fitting = {
      .problem = problem,
      .results = results,
      .means = means,
      .drift = drift,
      .block_size = (depth + n_blocks - 1) / n_blocks,
      .n_blocks = n_blocks,
      .covariances = covariances,
      .factored = TRUE,
  };

  for (int fit = 0; fit < QC_N_FITS; fit++)
    results[fit].held_out_error = INFINITY;
  if (!drift)
    return !g_cancellable_set_error_if_cancelled(cancellable, error);

  gboolean ran = qc_parallel_map(threads, n_blocks, factor_block, &fitting, cancellable, error) &&
                 qc_parallel_map(threads, QC_N_FITS - 1, try_fit, &fitting, cancellable, error);
  for (gint64 block = 0; block < n_blocks; block++)
    qc_covariance_clear(&covariances[block]);
  return ran && !g_cancellable_set_error_if_cancelled(cancellable, error);
}
