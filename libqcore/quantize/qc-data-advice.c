/* Warnings about the data that a model was calibrated on. */
#include "quantize/qc-data-advice.h"

#include "calibrate/qc-statistics-private.h"
#include "calibrate/qc-tail.h"
#include "quantize/qc-scheme.h"

#include <math.h>

#define FEW_SAMPLES 8
#define LITTLE_VARIETY 0.05
/* Mixing up two common presets changes the deviation by a factor of 2 or more. */
#define FAR_FACTOR 1.8
#define FAR_DEVIATIONS 1.5
#define MUCH_SATURATION 0.3
/* How many of the 256 pixel levels a covered sensor's noise spans. */
#define NOISE_LEVELS 20
/* A picture of a few flat colours has nearly all its values in a few parts of their range. */
#define RANGE_PARTS 32
#define FLAT_PARTS 10
#define FLAT_SHARE 0.99

static void
measure(const QcDistribution *values, double *mean, double *deviation)
{
  double start, width, sum = 0, squares = 0, count = qc_distribution_get_count(values);
  gsize n_bins;
  const guint64 *bins = qc_distribution_get_histogram(values, &start, &width, &n_bins);

  for (gsize i = 0; i < n_bins; i++) {
    double centre = start + ((double)i + 0.5) * width;
    sum += (double)bins[i] * centre;
    squares += (double)bins[i] * centre * centre;
  }
  *mean = sum / count;
  *deviation = sqrt(fmax(squares / count - *mean * *mean, 0));
}

static void
warn_of_input_range(QcScheme *self, const QcRecipe *recipe)
{
  const QcInputHint *hint = &recipe->input_hint;
  const char *name = ((QcValue *)self->graph->inputs->pdata[hint->port])->name;
  const QcDistribution *values = qc_statistics_get_distribution(recipe->statistics, name);

  if (!values || qc_distribution_get_count(values) == 0)
    return;

  double mean, deviation;
  measure(values, &mean, &deviation);
  if (deviation < FAR_FACTOR * hint->deviation && deviation > hint->deviation / FAR_FACTOR &&
      fabs(mean - hint->mean) < FAR_DEVIATIONS * hint->deviation)
    return;

  double numbers[] = {mean, deviation, hint->mean, hint->deviation};
  char texts[G_N_ELEMENTS(numbers)][G_ASCII_DTOSTR_BUF_SIZE];
  for (guint i = 0; i < G_N_ELEMENTS(numbers); i++)
    g_ascii_formatd(texts[i], sizeof texts[i], fabs(numbers[i]) < 10 ? "%.2f" : "%.0f", numbers[i]);
  qc_scheme_warn(self,
                 "input '%s' has mean %s and deviation %s, but the first BatchNorm was trained on "
                 "about %s and %s; check the preprocessing (preset, mean and std)",
                 name, texts[0], texts[1], texts[2], texts[3]);
}

/* Most exporters fold the BatchNorm away. A ReLU6 behind it still shows inputs that are too large.
 */
static void
warn_of_saturation(QcScheme *self, const QcRecipe *recipe, const QcValue *input)
{
  const QcNode *conv = input->consumers->len == 1 ? input->consumers->pdata[0] : NULL;
  const QcNode *clamp = conv && conv->op->kind == QC_OP_CONV
                            ? qc_fusion_find_clamp(self->fusion, conv->outputs[0])
                            : NULL;
  const QcDistribution *values =
      clamp ? qc_statistics_get_distribution(recipe->statistics, clamp->outputs[0]->name) : NULL;
  float min, max;

  if (!values || !qc_node_get_clamp(clamp, &min, &max) || min != 0 || max != 6)
    return;
  double share = qc_distribution_share_outside(values, min, 0.99f * max);
  if (share > MUCH_SATURATION)
    qc_scheme_warn(
        self,
        "input '%s' seems too large: %.0f%% of the first layer's non-zero results are at "
        "its ReLU6's limit; check the preprocessing (preset, mean and std)",
        input->name, 100 * share);
}

static gboolean
has_few_samples(const QcStatistics *statistics)
{
  return statistics->n_samples < FEW_SAMPLES;
}

static gboolean
has_similar_samples(const QcStatistics *statistics)
{
  return qc_variety_get_share(&statistics->variety) < LITTLE_VARIETY;
}

/* Without the preprocessing the size of a pixel level is unknown, and only a constant counts. */
static gboolean
is_only_noise(const QcDistribution *values, const QcPreprocess *preprocess)
{
  g_autofree char *deviations = preprocess ? qc_preprocess_get(preprocess, "std") : NULL;
  double noise = deviations ? NOISE_LEVELS / fabs(g_ascii_strtod(deviations, NULL)) : 0;
  float min, max;
  double mean;

  qc_distribution_get_range(values, &min, &max);
  if (max - min <= noise)
    return TRUE;
  for (guint channel = 0; channel < qc_distribution_get_n_channels(values); channel++) {
    qc_distribution_get_channel(values, channel, &min, &max, &mean);
    if (max - min > noise)
      return FALSE;
  }
  return qc_distribution_get_n_channels(values) > 0;
}

static int
compare_descending(gconstpointer a, gconstpointer b)
{
  guint64 first = *(const guint64 *)a, second = *(const guint64 *)b;

  return (first < second) - (first > second);
}

/* Such as black with a letterbox's border, or with a clock in one corner. */
static gboolean
is_flat_colours(const QcDistribution *values)
{
  guint64 parts[RANGE_PARTS] = {0}, covered = qc_distribution_get_zeros(values);
  double start, width;
  gsize n_bins;
  const guint64 *bins = qc_distribution_get_histogram(values, &start, &width, &n_bins);

  for (gsize i = 0; i < n_bins; i++)
    parts[i * RANGE_PARTS / n_bins] += bins[i];
  qsort(parts, RANGE_PARTS, sizeof *parts, compare_descending);
  for (int i = 0; i < FLAT_PARTS; i++)
    covered += parts[i];
  return (double)covered >= FLAT_SHARE * (double)qc_distribution_get_count(values);
}

QcDataQuality
qc_statistics_judge_data(QcStatistics *self, const char *input)
{
  const QcDistribution *values = qc_statistics_get_distribution(self, input);

  if (values && is_only_noise(values, self->preprocess))
    return QC_DATA_BLANK;
  /* Scanned text has few colours too, but differs from page to page. */
  if (values && (self->n_samples == 1 || has_similar_samples(self)) && is_flat_colours(values))
    return QC_DATA_BLANK;
  if (has_few_samples(self))
    return QC_DATA_FEW;
  return has_similar_samples(self) ? QC_DATA_SIMILAR : QC_DATA_VARIED;
}

static void
warn_of_samples(QcScheme *self, const QcStatistics *statistics)
{
  if (has_few_samples(statistics))
    qc_scheme_warn(self,
                   "calibration saw only %" G_GUINT64_FORMAT " sample%s, so other data may not fit "
                   "the ranges; use about 100",
                   statistics->n_samples, statistics->n_samples == 1 ? "" : "s");
  else if (has_similar_samples(statistics))
    qc_scheme_warn(self,
                   "the %" G_GUINT64_FORMAT " calibration samples are nearly identical, so other "
                   "scenes may not fit the ranges; use more varied data",
                   statistics->n_samples);
}

void
qc_scheme_advise_on_data(QcScheme *self, const QcRecipe *recipe)
{
  if (recipe->input_hint.deviation > 0)
    warn_of_input_range(self, recipe);
  else if (self->graph->inputs->len > 0)
    warn_of_saturation(self, recipe, self->graph->inputs->pdata[0]);
  warn_of_samples(self, recipe->statistics);
}
