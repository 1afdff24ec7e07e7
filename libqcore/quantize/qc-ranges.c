/* From statistics to each activation's scale and zero point. */
#include "base/qc-python.h"
#include "calibrate/qc-observer.h"
#include "qgraph/qc-chain-function.h"
#include "quantize/qc-sharing.h"

#include <gio/gio.h>
#include <math.h>

/* Keeps the product of an input's and a weight's scale a normal float. */
#define LEAST_SCALE 0x1p-60f
#define TRIM_POINTS 257

/* Where no layer gives float, an activation that stays in float has a quantized input too. */
static const QcChain *
find_sole_chain(const QcScheme *self, const QcRecipe *recipe, const QcValue *value)
{
  const QcNode *next = value->consumers->len ? value->consumers->pdata[0] : NULL;
  const QcChain *chain = qc_fusion_get_chain(self->fusion, next);

  if (!chain || !qc_chain_owns_source(self->graph, chain))
    return NULL;
  return self->nodes[next->id].quantized || !qc_platform_get_rules(recipe->platform)->float_results
             ? chain
             : NULL;
}

/* What a clamp will cut off needs no range, and calibration does not usually see it. */
static const QcValue *
value_to_observe(const QcScheme *self, const QcRecipe *recipe, const QcValue *value)
{
  const QcNode *clamp = qc_fusion_find_next(self->fusion, value);

  if (qc_fusion_is_clamp(self->fusion, clamp) &&
      !(qc_platform_get_needs(recipe->platform) & QC_NEEDS_EVERY_TENSOR))
    return clamp->outputs[0];
  return value;
}

static QcDistribution *
find_distribution(const QcScheme *self, const QcRecipe *recipe, const QcPortConfig *port,
                  GError **error)
{
  const char *name = value_to_observe(self, recipe, port->value)->name;
  QcDistribution *distribution = qc_statistics_get_distribution(recipe->statistics, name);

  if (!distribution)
    g_set_error(error, QC_ERROR, QC_ERROR_MISMATCH,
                "platform %s needs statistics of tensor '%s', which calibration left out; set "
                "platform before calibrating, or load a .qcal file, which has every tensor",
                self->platform_name, name);
  return distribution;
}

/* How many points from one end give, in every channel, nearly the result that the end does. */
static int
count_flat(const float *results, gint64 n_channels, int end, int direction, float tolerance)
{
  for (int count = 1; count < TRIM_POINTS; count++) {
    for (gint64 channel = 0; channel < n_channels; channel++) {
      const float *row = results + channel * TRIM_POINTS;
      if (!(fabsf(row[end + direction * count] - row[end]) <= tolerance))
        return count - 1;
    }
  }
  return 0;
}

/* No levels are spent where an activation is flat, as HardSwish is below -3. */
static QcRange
trim_flat_ends(const QcChain *chain, QcRange range, guint n_intervals)
{
  float points[TRIM_POINTS], lowest = INFINITY, highest = -INFINITY;

  for (int i = 0; i < TRIM_POINTS; i++)
    points[i] = range.min + ((double)range.max - range.min) * i / (TRIM_POINTS - 1);
  g_autofree float *results = qc_chain_evaluate(chain, points, TRIM_POINTS);
  if (!results)
    return range;
  for (gint64 i = 0; i < chain->n_channels * TRIM_POINTS; i++) {
    lowest = MIN(lowest, results[i]);
    highest = MAX(highest, results[i]);
  }
  if (!isfinite(highest - lowest))
    return range;

  float tolerance = (highest - lowest) / n_intervals / 8;
  int first = count_flat(results, chain->n_channels, 0, 1, tolerance);
  int last =
      TRIM_POINTS - 1 - count_flat(results, chain->n_channels, TRIM_POINTS - 1, -1, tolerance);
  return first < last ? (QcRange){MIN(points[first], 0), MAX(points[last], 0)} : range;
}

static QcRange
limits_of(const QcScheme *self, const QcPortConfig *port)
{
  QcRange limits = {-INFINITY, INFINITY};

  if (port->role == QC_PORT_ROLE_OUTPUT && self->nodes[port->node->id].fused &&
      qc_fusion_is_clamp(self->fusion, port->node))
    qc_node_get_clamp(port->node, &limits.min, &limits.max);
  return limits;
}

static QcSharedRange *
choose_range(QcScheme *self, const QcRecipe *recipe, const QcPortConfig *port,
             QcDistribution *distribution, GError **error)
{
  const char *method = recipe->method ? recipe->method : port->method ? port->method : "auto";
  g_autoptr(QcObserver) observer = qc_observer_find(method, error);
  guint n_intervals = port->grid.max - port->grid.min;
  QcRange range, limits = limits_of(self, port);

  if (!observer)
    return NULL;
  gconstpointer before = qc_python_begin_call(observer);
  qc_observer_choose_range(observer, distribution, n_intervals, port->grid.symmetric, &range.min,
                           &range.max);
  if (!qc_python_end_call(observer, before, error)) {
    g_prefix_error(error, "method %s, at tensor '%s': ", method, port->value->name);
    return NULL;
  }
  if (!isfinite(range.min) || !isfinite(range.max) || range.min > range.max) {
    g_set_error(error, QC_ERROR, QC_ERROR_FAILED, "method %s gave no usable range for tensor '%s'",
                method, port->value->name);
    return NULL;
  }

  const QcRange *equalized = qc_recipe_find_equalized_range(recipe, port->value);
  range = equalized ? *equalized : (QcRange){MIN(range.min, 0), MAX(range.max, 0)};
  const QcChain *chain = find_sole_chain(self, recipe, port->value);
  if (chain)
    range = trim_flat_ends(chain, range, n_intervals);
  const float *factor =
      recipe->range_factors ? g_hash_table_lookup(recipe->range_factors, port->value->name) : NULL;
  if (factor)
    range = (QcRange){MAX(range.min * *factor, MIN(limits.min, 0)),
                      MIN(range.max * *factor, MAX(limits.max, 0))};
  /* Nothing but zeros was seen. Other photos may give more. */
  if (range.min == range.max)
    range.max = limits.max > 0 ? MIN(1, limits.max) : 1;

  QcSharedRange shared = {range, limits, range.max - range.min};
  return g_memdup2(&shared, sizeof shared);
}

static void
fit_tensor(QcPortConfig *port, const QcSharedRange *shared)
{
  qc_port_config_reserve_scales(port, 1, -1);
  qc_grid_fit(&port->grid, shared->range, LEAST_SCALE, port->scales, port->zero_points);
  if (port->grid.power_of_two || port->grid.symmetric)
    return;

  /* Pixels mapped to -1..1 would each lie halfway between two levels, and ties to even would turn
   * that into the harshest possible noise. A slightly larger scale rounds them all towards 0. */
  double zero = -shared->range.min / port->scales[0];
  if (fabs(zero - floor(zero) - 0.5) < 1e-3)
    port->scales[0] *= 1 + 0x1p-14f;
  /* A Clip cannot be dropped if the top level exceeds it by as little as one bit. */
  else if (port->scales[0] * (float)(port->grid.max - port->zero_points[0]) > shared->limits.max &&
           shared->range.max <= shared->limits.max)
    port->scales[0] = nextafterf(port->scales[0], 0);
}

static void
fit_channels(QcPortConfig *port, const QcDistribution *distribution)
{
  guint count = qc_distribution_get_n_channels(distribution);

  qc_port_config_reserve_scales(port, count, count > 1 ? qc_value_channel_axis(port->value) : -1);
  for (guint channel = 0; channel < count; channel++) {
    QcRange range;
    qc_distribution_get_channel(distribution, channel, &range.min, &range.max, NULL);
    if (range.min == 0 && range.max == 0)
      qc_distribution_get_range(distribution, &range.min, &range.max);
    qc_grid_fit(&port->grid, range, LEAST_SCALE, &port->scales[channel],
                &port->zero_points[channel]);
  }
}

/* Sigmoid's levels are 1/256 apart, and Tanh's 1/128. FALSE for any other tensor. */
static gboolean
fit_fixed_range(const QcScheme *self, QcPortConfig *port)
{
  const QcChain *chain = qc_fusion_get_chain(self->fusion, port->value->producer);
  QcFunction function = chain ? qc_chain_identify(chain) : QC_FUNCTION_OTHER;
  int n_levels = port->grid.max - port->grid.min + 1;

  if (port->grid.symmetric || (function != QC_FUNCTION_SIGMOID && function != QC_FUNCTION_TANH))
    return FALSE;
  qc_port_config_reserve_scales(port, 1, -1);
  port->scales[0] = (function == QC_FUNCTION_TANH ? 2.0f : 1.0f) / (float)n_levels;
  port->zero_points[0] = port->grid.min + (function == QC_FUNCTION_TANH ? n_levels / 2 : 0);
  return TRUE;
}

gboolean
qc_scheme_scale_activations(QcScheme *self, const QcRecipe *recipe, GError **error)
{
  g_autoptr(GHashTable) ranges = g_hash_table_new_full(NULL, NULL, NULL, g_free);

  for (guint i = 0; i < self->ports->len; i++) {
    QcPortConfig *port = self->ports->pdata[i];
    if (port->state != QC_PORT_STATE_ACTIVE ||
        (port->role != QC_PORT_ROLE_INPUT && port->role != QC_PORT_ROLE_OUTPUT))
      continue;
    if (g_cancellable_set_error_if_cancelled(g_cancellable_get_current(), error))
      return FALSE;
    if (port->value->quantization) {
      qc_port_config_take_scales(port, port->value->quantization);
      continue;
    }
    if (qc_platform_get_rules(recipe->platform)->fixed_scales && fit_fixed_range(self, port))
      continue;
    QcDistribution *distribution = find_distribution(self, recipe, port, error);
    if (distribution && port->grid.per_channel) {
      fit_channels(port, distribution);
      continue;
    }
    QcSharedRange *shared =
        distribution ? choose_range(self, recipe, port, distribution, error) : NULL;
    if (!shared)
      return FALSE;
    g_hash_table_insert(ranges, port, shared);
  }

  qc_scheme_share_scales(self, qc_platform_get_rules(recipe->platform), ranges);
  for (guint i = 0; i < self->ports->len; i++) {
    QcPortConfig *port = self->ports->pdata[i];
    if (port->state == QC_PORT_STATE_ACTIVE && g_hash_table_contains(ranges, port))
      fit_tensor(port, g_hash_table_lookup(ranges, port));
  }
  /* A method that is asked for by name gets exactly its ranges. */
  if (qc_platform_get_rules(recipe->platform)->exact_additions &&
      (!recipe->method || g_str_equal(recipe->method, "auto")))
    qc_scheme_make_additions_exact(self);
  return TRUE;
}
