/* Scales that Add and Concat share. Sharing only ever joins two groups, so it always ends. */
#include "quantize/qc-sharing.h"

#include <math.h>

/* Rounding twice is as bad as rounding once with a scale this much coarser. */
#define SIMILAR_WIDTHS G_SQRT2
/* Sums of bytes times such ratios fit the 24 bits of a float. */
#define RATIO_UNITS 0x1p14f
#define LEAST_SNAPPED_RATIO 0x1p-6f

static QcRange
unite(QcRange a, QcRange b)
{
  return (QcRange){MIN(a.min, b.min), MAX(a.max, b.max)};
}

static QcSharedRange
combine(const QcSharedRange *a, const QcSharedRange *b)
{
  QcRange limits = {MAX(a->limits.min, b->limits.min), MIN(a->limits.max, b->limits.max)};

  return (QcSharedRange){unite(a->range, b->range), limits, MIN(a->narrowest, b->narrowest)};
}

static gboolean
costs_nothing(const QcSharedRange *shared)
{
  return shared->range.min >= shared->limits.min && shared->range.max <= shared->limits.max &&
         shared->range.max - shared->range.min <= SIMILAR_WIDTHS * shared->narrowest;
}

/* NULL where the port has no scale that could be shared. */
static QcSharedRange *
range_of(GHashTable *ranges, QcPortConfig *port)
{
  return g_hash_table_lookup(ranges, qc_port_config_root(port));
}

/* Whether no node but the one at `port` sees this scale. */
static gboolean
is_private(const QcScheme *self, QcPortConfig *port)
{
  const QcPortConfig *root = qc_port_config_root(port);

  return root->value == port->value && port->value->consumers->len == 1 &&
         !qc_graph_is_output(self->graph, port->value);
}

static void
join(GHashTable *ranges, QcPortConfig *leader, QcPortConfig *port, QcSharing sharing,
     gboolean requantized_anyway)
{
  QcSharedRange *kept = range_of(ranges, leader), *other = range_of(ranges, port);

  if (!kept || !other || kept == other || !qc_grid_equal(&leader->grid, &port->grid))
    return;

  QcSharedRange offered = *other;
  if (requantized_anyway)
    offered.narrowest = INFINITY;
  QcSharedRange both = combine(kept, &offered);
  if (sharing == QC_SHARING_SHARED || (sharing == QC_SHARING_SIMILAR && costs_nothing(&both))) {
    *kept = both;
    qc_port_config_follow(qc_port_config_root(port), qc_port_config_root(leader),
                          QC_PORT_STATE_PASSIVE);
  }
}

/* The output covers just what the inputs do, so that they can take its scale. */
static void
share_at_concat(QcScheme *self, const QcNodeScheme *node, QcSharing sharing, GHashTable *ranges)
{
  QcSharedRange *output = range_of(ranges, node->outputs[0]);
  QcRange covered = {0, 0};

  for (guint i = 0; i < node->n_inputs; i++) {
    const QcSharedRange *input = range_of(ranges, node->inputs[i]);
    if (!input || !output)
      return;
    covered = unite(covered, input->range);
  }
  if (output) {
    output->range = covered;
    output->narrowest = covered.max - covered.min;
  }
  for (guint i = 0; i < node->n_inputs; i++)
    join(ranges, node->outputs[0], node->inputs[i], sharing,
         is_private(self, node->inputs[i]) &&
             qc_port_config_root(node->inputs[i])->node->op->kind != QC_OP_CONCAT);
}

void
qc_scheme_share_scales(QcScheme *self, const QcPlatformRules *rules, GHashTable *ranges)
{
  for (guint i = 0; i < self->graph->nodes->len; i++) {
    const QcNode *node = self->graph->nodes->pdata[i];
    const QcNodeScheme *scheme = &self->nodes[i];
    if (!scheme->quantized || scheme->fused || qc_fusion_get_chain(self->fusion, node))
      continue;
    if (node->op->kind == QC_OP_CONCAT && rules->concat_scales != QC_SHARING_OWN)
      share_at_concat(self, scheme, rules->concat_scales, ranges);
    else if (node->op->kind == QC_OP_ADD)
      join(ranges, scheme->inputs[0], scheme->inputs[1], rules->add_scales, FALSE);
  }
}

/* Makes `input` a whole number of 2^-14 times `output`, if that hardly changes it. */
static void
snap_ratio(float *input, float output)
{
  float units = floorf(*input / output * RATIO_UNITS);

  /* Runtimes divide the scales again, and that does not always give the same ratio back. */
  for (int lower = 0; lower < 3 && units >= LEAST_SNAPPED_RATIO * RATIO_UNITS; lower++) {
    float ratio = (units - (float)lower) / RATIO_UNITS, scale = ratio * output;
    if (scale / output == ratio) {
      *input = scale;
      return;
    }
  }
}

void
qc_scheme_make_additions_exact(QcScheme *self)
{
  g_autoptr(GHashTable) settled = g_hash_table_new(NULL, NULL);

  for (int i = (int)self->graph->nodes->len - 1; i >= 0; i--) {
    const QcNode *add = self->graph->nodes->pdata[i];
    const QcNodeScheme *node = &self->nodes[i];
    if (add->op->kind != QC_OP_ADD || !node->quantized || qc_fusion_get_chain(self->fusion, add))
      continue;
    QcPortConfig *output = qc_port_config_root(node->outputs[0]);
    g_hash_table_add(settled, output);
    for (guint port = 0; port < 2 && output->n_scales == 1; port++) {
      QcPortConfig *input = qc_port_config_root(node->inputs[port]);
      if (input->n_scales == 1 && input->grid.bits <= 8 && !input->grid.power_of_two &&
          !input->value->quantization && g_hash_table_add(settled, input))
        snap_ratio(input->scales, output->scales[0]);
    }
  }
}
