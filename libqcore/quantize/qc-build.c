#include "quantize/qc-scheme.h"
#include "quantize/qc-uneven-concat.h"

static void
leave_in_float(QcScheme *self, GHashTable *names)
{
  g_autoptr(GPtrArray) chosen = g_ptr_array_new();

  for (guint i = 0; names && i < self->ports->len; i++) {
    const QcPortConfig *root = qc_port_config_root(self->ports->pdata[i]);
    if (root->value && g_hash_table_contains(names, root->value->name))
      g_ptr_array_add(chosen, self->ports->pdata[i]);
  }
  for (guint i = 0; i < chosen->len; i++) {
    QcPortConfig *port = chosen->pdata[i];
    port->state = QC_PORT_STATE_FLOAT;
    g_clear_object(&port->master);
    qc_port_config_reserve_scales(port, 0, -1);
  }
}

/* `is_final` says that the graph has all the gains that it will get. */
static QcScheme *
outline(QcGraph *graph, const QcRecipe *recipe, gboolean is_final, GError **error)
{
  g_autoptr(QcScheme) self = qc_scheme_new(graph, qc_platform_get_rules(recipe->platform)->name);

  self->float_weights = qc_platform_get_rules(recipe->platform)->float_weights;
  self->integer_addends = qc_platform_get_rules(recipe->platform)->slow_float_results;
  if (!qc_scheme_read_overrides(self, recipe->platform, recipe->keep_float, recipe->force_int8,
                                error))
    return NULL;
  if (is_final && qc_platform_get_rules(recipe->platform)->float_results)
    qc_scheme_spare_uneven_concats(self, recipe);
  qc_scheme_place(self, recipe);
  if (!qc_scheme_configure(self, recipe, error))
    return NULL;
  qc_scheme_narrow_weights(self, recipe->weight_bits);
  qc_scheme_link(self, qc_platform_get_rules(recipe->platform));
  return g_steal_pointer(&self);
}

QcScheme *
qc_scheme_outline(QcGraph *graph, const QcRecipe *recipe, GError **error)
{
  return outline(graph, recipe, FALSE, error);
}

QcScheme *
qc_scheme_build(QcGraph *graph, const QcRecipe *recipe, GError **error)
{
  g_autoptr(QcScheme) self = outline(graph, recipe, TRUE, error);

  if (!self || !qc_scheme_scale_activations(self, recipe, error))
    return NULL;
  leave_in_float(self, recipe->left_in_float);
  return qc_scheme_quantize_constants(self, recipe, error) ? g_steal_pointer(&self) : NULL;
}
