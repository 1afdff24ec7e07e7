#include "recover/qc-rounding.h"

#include <math.h>

/* Outputs are worked on side by side, so that each element of the factor is loaded once for all. */
#define PANEL 16

typedef struct {
  float lanes[PANEL];
} Panel;

static int
compare_variances(gconstpointer a, gconstpointer b, gpointer data)
{
  const QcMatrix *gram = data;
  float first = *qc_matrix_at(*gram, *(const gint64 *)a, *(const gint64 *)a);
  float second = *qc_matrix_at(*gram, *(const gint64 *)b, *(const gint64 *)b);

  return (first > second) - (first < second);
}

gboolean
qc_covariance_init(QcCovariance *self, QcMatrix inputs, float damping, GCancellable *cancellable)
{
  gint64 size = inputs.rows;
  g_autofree float *products =
      qc_matrix_multiply(inputs, qc_matrix_transposed(inputs), cancellable);
  QcMatrix gram = qc_matrix_dense(products, size, size);
  double mean = 0;

  *self = (QcCovariance){size, g_new(gint64, size), g_try_new(float, size *size)};
  if (!products || !self->factor)
    return FALSE;
  for (gint64 i = 0; i < size; i++) {
    self->order[i] = i;
    mean += *qc_matrix_at(gram, i, i) / (double)size;
  }
  g_qsort_with_data(self->order, size, sizeof(gint64), compare_variances, &gram);

  for (gint64 i = 0; i < size; i++) {
    for (gint64 j = i; j < size; j++)
      self->factor[i * size + j] = *qc_matrix_at(gram, self->order[i], self->order[j]);
    /* Damping by the mean variance too keeps the weights of nearly silent inputs from moving far.
     */
    self->factor[i * size + i] += damping * (self->factor[i * size + i] + mean) / 2 + FLT_MIN;
  }
  return qc_matrix_factor(self->factor, size);
}

void
qc_covariance_clear(QcCovariance *self)
{
  g_clear_pointer(&self->order, g_free);
  g_clear_pointer(&self->factor, g_free);
}

/* Solves U'z = pull in place. */
static void
substitute_forwards(const QcCovariance *covariance, Panel *panels)
{
  for (gint64 i = 0; i < covariance->size; i++) {
    const float *row = covariance->factor + i * covariance->size;
    Panel solved;
    for (int lane = 0; lane < PANEL; lane++)
      solved.lanes[lane] = panels[i].lanes[lane] / row[i];
    panels[i] = solved;
    for (gint64 j = i + 1; j < covariance->size; j++)
      for (int lane = 0; lane < PANEL; lane++)
        panels[j].lanes[lane] -= row[j] * solved.lanes[lane];
  }
}

static float
fake_quantize(const QcWeightGrid *grid, gint64 output, float value)
{
  float scale = grid->scales[output * grid->stride];
  float zero_point = (float)grid->zero_points[output * grid->stride];
  float quantized = fminf(fmaxf(rintf(value / scale) + zero_point, grid->grid.min), grid->grid.max);

  return (quantized - zero_point) * scale;
}

/* With changes d to the weights, the error left is |Ud - z|^2. Going from the last weight to the
 * first, each takes the point nearest to the value that makes its own row 0. `panels` holds z, and
 * d for the weights that are done. */
static void
round_backwards(const QcCovariance *covariance, const QcWeightGrid *grid, Panel *panels,
                QcMatrix weights, gint64 first)
{
  for (gint64 i = covariance->size - 1; i >= 0; i--) {
    const float *row = covariance->factor + i * covariance->size;
    Panel rest = panels[i];
    for (gint64 j = i + 1; j < covariance->size; j++)
      for (int lane = 0; lane < PANEL; lane++)
        rest.lanes[lane] -= row[j] * panels[j].lanes[lane];
    for (int lane = 0; lane < MIN(PANEL, weights.rows - first); lane++) {
      float *weight = qc_matrix_at(weights, first + lane, covariance->order[i]);
      float rounded = fake_quantize(grid, first + lane, *weight + rest.lanes[lane] / row[i]);
      panels[i].lanes[lane] = rounded - *weight;
      *weight = rounded;
    }
  }
}

void
qc_round_compensated(const QcCovariance *covariance, const QcWeightGrid *grid, const float *pull,
                     QcMatrix weights, GCancellable *cancellable)
{
  gint64 size = covariance->size;
  g_autofree Panel *panels = g_new(Panel, size);

  for (gint64 first = 0; first < weights.rows; first += PANEL) {
    if (g_cancellable_is_cancelled(cancellable))
      return;
    memset(panels, 0, size * sizeof(Panel));
    for (int lane = 0; pull && lane < MIN(PANEL, weights.rows - first); lane++)
      for (gint64 i = 0; i < size; i++)
        panels[i].lanes[lane] = pull[(first + lane) * size + covariance->order[i]];
    if (pull)
      substitute_forwards(covariance, panels);
    round_backwards(covariance, grid, panels, weights, first);
  }
}
