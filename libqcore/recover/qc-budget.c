/* max-flips and max-loss: tensors are left in float, the greatest effect for the cost first. */
#include "experiment/qc-task.h"
#include "qgraph/qc-layer.h"
#include "recover/qc-recovery.h"

/* A float tensor is taken to cost this share of the network's time, on top of the layers that read
 * it. That favours a few tensors with a large effect over many cheap ones. */
#define FIXED_COST 0.1
/* The noisiest few tensors hold much of the noise. */
#define FEW_TENSORS 4
#define MOST_EVALUATED_SAMPLES 64
/* Many boxes that differ from the float model's are as good as those, so mAP against labels falls
 * far less than agreement does. docs/quantization.md has the measurements. */
#define AGREEMENT_PER_MAP 8
#define MOST_REFIT_GAIN 1.2
#define MOST_LISTED 12

/* The share of the work that needs this tensor as integers. */
static double
share_of_work(const QcScheme *scheme, const QcRecipe *recipe, const QcPortConfig *root)
{
  double total = 0, lost = 0;

  for (guint i = 0; i < scheme->graph->nodes->len; i++) {
    const QcNode *sized = qc_recipe_find_sized(recipe, scheme->graph->nodes->pdata[i]);
    double work = sized ? qc_layer_count_macs(sized) : 0;
    total += work;
    if (work > 0 && qc_port_config_root(scheme->nodes[i].inputs[0]) == root)
      lost += work;
  }
  return lost / MAX(total, 1);
}

static void
add_readers_weights(const QcScheme *scheme, const QcPortConfig *root, GPtrArray *names)
{
  for (guint i = 0; i < scheme->ports->len; i++) {
    const QcPortConfig *port = scheme->ports->pdata[i];
    if (port->role == QC_PORT_ROLE_WEIGHT && port->constant &&
        qc_port_config_root(scheme->nodes[port->node->id].inputs[0]) == root)
      g_ptr_array_add(names, g_strdup(port->value->name));
  }
}

/* The names of the quantized tensors, in the order in which to leave them in float. */
static GPtrArray *
order_by_worth(const QcRecovery *recovery)
{
  const QcScheme *scheme = recovery->ranked;
  const QcRecipe *recipe = &recovery->recipe;
  g_autoptr(GArray) ranking = g_array_copy(recovery->ranking);

  for (guint i = 0; i < ranking->len; i++) {
    QcSensitivity *tensor = &g_array_index(ranking, QcSensitivity, i);
    tensor->noise /= FIXED_COST + share_of_work(scheme, recipe, tensor->port);
  }
  qc_sort_sensitivities(ranking);

  GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
  for (guint i = 0, with_weights = 0; i < ranking->len; i++) {
    g_ptr_array_add(names, g_strdup(g_array_index(ranking, QcSensitivity, i).port->value->name));
    /* Float weights cost such layers no more time, but make the file larger, so they come later. */
    for (; i + 1 >= MIN(FEW_TENSORS, ranking->len) && with_weights <= i; with_weights++)
      add_readers_weights(scheme, g_array_index(ranking, QcSensitivity, with_weights).port, names);
  }
  return names;
}

static char *
describe_float_tensors(const QcRecovery *self)
{
  const GPtrArray *values = self->scheme->graph->values;
  GString *text = g_string_new(NULL);
  guint count = 0;

  for (guint i = 0; i < values->len; i++) {
    const char *name = ((QcValue *)values->pdata[i])->name;
    if (g_hash_table_contains(self->recipe.left_in_float, name) && count++ < MOST_LISTED)
      g_string_append_printf(text, "%s'%s'", text->len ? ", " : "", name);
  }
  if (count > MOST_LISTED)
    g_string_append_printf(text, " and %u more", count - MOST_LISTED);
  g_string_append(text, count ? " in float, so the layers that read them run in float"
                              : "no tensor in float");
  return g_string_free(text, FALSE);
}

/* A number with a decimal point in any locale. */
typedef struct {
  char text[G_ASCII_DTOSTR_BUF_SIZE];
} Figure;

static Figure
format_figure(double value)
{
  Figure figure;

  g_ascii_formatd(figure.text, sizeof figure.text, "%.1f", value);
  return figure;
}

static void
report_flips(const QcRecovery *self, const char *option, QcFlips flips, double limit)
{
  g_autofree char *kept = describe_float_tensors(self);

  qc_scheme_warn(self->scheme, "%s keeps %s; %s%% flips are expected (%s to %s)", option, kept,
                 format_figure(flips.expected).text, format_figure(flips.least).text,
                 format_figure(flips.most).text);
  if (flips.least > limit)
    qc_scheme_warn(self->scheme,
                   "%s is not met, and no further tensor helps on its own; try keep-float on "
                   "whole blocks",
                   option);
  else if (flips.most > limit)
    qc_scheme_warn(self->scheme,
                   "%u samples are too few to tell whether %s is met; calibrate on more, and "
                   "raise keep-samples",
                   self->experiment.all.end, option);
}

/* The layers are fitted again, since their inputs now have other errors. Tensors that do not help
 * are quantized again. */
static gboolean
try_in_float(QcRecovery *self, char **names, guint count, GError **error)
{
  const QcScheme *before = self->scheme;

  for (guint i = 0; i < count; i++)
    g_hash_table_add(self->recipe.left_in_float, g_strdup(names[i]));
  if (!qc_recovery_try_refitting(self, error))
    return FALSE;
  for (guint i = 0; self->scheme == before && i < count; i++)
    g_hash_table_remove(self->recipe.left_in_float, names[i]);
  return TRUE;
}

/* The first few tensors are left in float if the expected flips miss the limit. Further ones are
 * only while even the lower end of the interval misses it. */
static gboolean
meet_flips(QcRecovery *self, const GPtrArray *names, const char *option, double limit,
           GError **error)
{
  QcFlips flips;

  for (guint tried = 0, count;; tried += count) {
    if (!qc_expect_flips(&self->experiment, self->scheme, &flips, error))
      return FALSE;
    g_debug("after %u tensors: %.1f to %.1f%% flips", tried, flips.least, flips.most);
    if ((tried < FEW_TENSORS ? flips.expected : flips.least) <= limit || tried == names->len)
      break;
    count = MIN(MAX(tried / 3, 1), names->len - tried);
    if (!try_in_float(self, (char **)names->pdata + tried, count, error))
      return FALSE;
  }
  report_flips(self, option, flips, limit);
  return TRUE;
}

typedef struct {
  const char *measure; /* against the float model */
  double points;       /* that it is from perfect */
  double expected;     /* points that the task's measure will lose */
} Loss;

static gboolean
expect_loss(const QcRecovery *self, const QcScheme *scheme, Loss *loss, GError **error)
{
  guint n_samples = self->experiment.all.end;
  QcSampleRange samples = {n_samples - MIN(n_samples, MOST_EVALUATED_SAMPLES), n_samples};
  g_autoptr(QcGraph) graph = qc_scheme_emit(scheme, error);
  g_autoptr(QcEvaluator) evaluator =
      graph ? qc_experiment_evaluate(&self->experiment, self->options->model, self->decoder, graph,
                                     samples, error)
            : NULL;

  if (!evaluator)
    return FALSE;
  loss->measure = qc_evaluator_get_comparison(evaluator);
  loss->points = loss->expected = qc_evaluator_get_loss(evaluator);
  if (qc_tensor_decoder_get_task(self->decoder) == QC_TASK_DETECT &&
      g_str_equal(loss->measure, "agreement"))
    loss->expected /= AGREEMENT_PER_MAP;
  g_debug("%u tensors in float: %.2f points", g_hash_table_size(self->recipe.left_in_float),
          loss->points);
  return TRUE;
}

static void
report_loss(const QcRecovery *self, Loss loss, double limit)
{
  g_autofree char *kept = describe_float_tensors(self);

  if (g_str_equal(loss.measure, "cosine"))
    qc_scheme_warn(self->scheme, "max-loss keeps %s; the outputs' cosine similarity is %s%%%s",
                   kept, format_figure(100 - loss.points).text,
                   qc_tensor_decoder_get_task(self->decoder) == QC_TASK_NONE
                       ? ". Name a decoder to go by boxes or masks instead"
                       : "");
  else
    qc_scheme_warn(self->scheme,
                   "max-loss keeps %s; agreement is %s, so the loss is expected to be about %s",
                   kept, format_figure(100 - loss.points).text, format_figure(loss.expected).text);
  if (loss.expected > limit)
    qc_scheme_warn(self->scheme, "max-loss is not met; try keep-float on whole blocks");
}

/* Leaves ever more tensors in float, from number `*count` on, until the loss without refitting is
 * within `limit`. The result replaces the recovery's scheme. */
static gboolean
grow_float_part(QcRecovery *self, const GPtrArray *names, guint *count, double limit, Loss *loss,
                GError **error)
{
  g_autoptr(QcScheme) scheme = NULL;

  do {
    guint end = MIN(*count + MAX(*count / 2, 1), names->len);
    for (; *count < end; ++*count)
      g_hash_table_add(self->recipe.left_in_float, g_strdup(names->pdata[*count]));
    g_clear_pointer(&scheme, qc_scheme_unref);
    scheme = qc_scheme_build(self->scheme->graph, &self->recipe, error);
    if (!scheme || !expect_loss(self, scheme, loss, error))
      return FALSE;
  } while (loss->expected > limit && *count < names->len);

  g_clear_pointer(&self->scheme, qc_scheme_unref);
  return qc_recovery_keep_if_better(self, scheme, error);
}

/* Refitting takes far longer than a trial without it. So the trials aim at a looser limit, by what
 * refitting gained the last time, and only the one that meets it is refitted. */
static gboolean
meet_loss(QcRecovery *self, const GPtrArray *names, double limit, GError **error)
{
  g_autoptr(QcScheme) unfitted = qc_scheme_build(self->scheme->graph, &self->recipe, error);
  Loss before, after;

  if (!unfitted || !expect_loss(self, unfitted, &before, error))
    return FALSE;
  for (guint count = 0;;) {
    if (!expect_loss(self, self->scheme, &after, error))
      return FALSE;
    if (after.expected <= limit || count == names->len)
      break;
    double gain = CLAMP(before.expected / after.expected, 1, MOST_REFIT_GAIN);
    if (!grow_float_part(self, names, &count, gain * limit, &before, error) ||
        !qc_recovery_try_refitting(self, error))
      return FALSE;
  }
  report_loss(self, after, limit);
  return TRUE;
}

gboolean
qc_recovery_meet_budget(QcRecovery *self, GError **error)
{
  const QcRecoveryOptions *options = self->options;
  g_autoptr(GPtrArray) names = order_by_worth(self);

  if (options->max_flips >= 0)
    return meet_flips(self, names, "max-flips", options->max_flips, error);
  if (qc_tensor_decoder_get_task(self->decoder) == QC_TASK_CLASSIFY &&
      qc_graph_check_classifier(self->scheme->graph, NULL))
    return meet_flips(self, names, "max-loss", options->max_loss, error);
  return meet_loss(self, names, options->max_loss, error);
}
