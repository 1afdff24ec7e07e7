/* Warnings about a finished scheme. Each kind is given once, with its worst or first case. */
#include "calibrate/qc-tail.h"
#include "qgraph/qc-layer.h"
#include "quantize/qc-scheme.h"

#define MUCH_CLIPPING 0.01
#define MUCH_FLOAT_WORK 0.05

static QcDistribution *
own_distribution(const QcRecipe *recipe, const QcPortConfig *port)
{
  gboolean is_activation = port->role == QC_PORT_ROLE_INPUT || port->role == QC_PORT_ROLE_OUTPUT;

  return is_activation && port->state == QC_PORT_STATE_ACTIVE
             ? qc_statistics_get_distribution(recipe->statistics, port->value->name)
             : NULL;
}

static void
warn_of_constants(QcScheme *self, const QcRecipe *recipe)
{
  const QcPortConfig *first = NULL;
  guint count = 0;
  float value = 0;

  for (guint i = 0; i < self->ports->len; i++) {
    const QcDistribution *distribution = own_distribution(recipe, self->ports->pdata[i]);
    float min = 0, max = 1;
    if (distribution)
      qc_distribution_get_range(distribution, &min, &max);
    if (min == max && count++ == 0) {
      first = self->ports->pdata[i];
      value = min;
    }
  }

  char text[G_ASCII_DTOSTR_BUF_SIZE];
  if (first)
    qc_scheme_warn(self,
                   "tensor '%s' was constant, always %s, so its scale is a guess (%u such in all); "
                   "check the data and the preprocessing",
                   first->value->name, g_ascii_formatd(text, sizeof text, "%g", value), count);
}

/* Where an activation follows, the range leaves out what that would flatten anyway. */
static gboolean
feeds_activation(const QcScheme *self, const QcValue *value)
{
  const QcNode *next = value->consumers->len ? value->consumers->pdata[0] : NULL;

  return next &&
         (qc_fusion_get_chain(self->fusion, next) || qc_fusion_is_clamp(self->fusion, next));
}

static void
warn_of_clipping(QcScheme *self, const QcRecipe *recipe)
{
  const QcPortConfig *worst = NULL;
  double most = MUCH_CLIPPING;

  for (guint i = 0; i < self->ports->len; i++) {
    const QcPortConfig *port = self->ports->pdata[i];
    const QcDistribution *distribution = own_distribution(recipe, port);
    if (!distribution || port->n_scales != 1 || feeds_activation(self, port->value) ||
        qc_recipe_find_equalized_range(recipe, port->value))
      continue;
    float min = ((float)(port->grid.min - port->zero_points[0]) - 1) * port->scales[0];
    float max = ((float)(port->grid.max - port->zero_points[0]) + 1) * port->scales[0];
    double share = qc_distribution_share_outside(distribution, min, max);
    if (share > most) {
      most = share;
      worst = port;
    }
  }
  if (worst)
    qc_scheme_warn(
        self,
        "%.0f%% of the non-zero values of tensor '%s' are clipped; compare with method=minmax",
        100 * most, worst->value->name);
}

/* ONNX Runtime has an integer convolution only where its own result is quantized. */
static void
warn_of_float_results(QcScheme *self, const QcRecipe *recipe)
{
  double total = 0, at_outputs = 0, at_activations = 0;

  for (guint i = 0; i < self->graph->nodes->len; i++) {
    const QcNode *sized = qc_recipe_find_sized(recipe, self->graph->nodes->pdata[i]);
    const QcFusedNode *activation = self->fusion->of_node[i]->activation;
    double work = sized ? qc_layer_count_macs(sized) : 0;
    total += work;
    if (!sized || sized->op->kind != QC_OP_CONV || !self->nodes[i].quantized)
      continue;
    if (!self->nodes[i].quantizes_output)
      at_outputs += work;
    else if (activation && self->nodes[activation->node->id].fused)
      at_activations += work;
  }
  if (at_activations > MUCH_FLOAT_WORK * total)
    qc_scheme_warn(self,
                   "%.0f%% of the work is in convolutions whose activation takes them unquantized. "
                   "qcore and OpenVINO run those in int8, but ONNX Runtime runs them in float, and "
                   "may be slower than with the float model; for speed outside qcore, use "
                   "platform=openvino and OpenVINO",
                   100 * at_activations / total);
  else if (at_outputs > MUCH_FLOAT_WORK * total)
    qc_scheme_warn(self,
                   "%.0f%% of the work is in convolutions that give float outputs, so ONNX Runtime "
                   "runs them in float; float-outputs=false is faster there, but less accurate",
                   100 * at_outputs / total);
}

static gboolean
has_integer_kernel(const QcPortConfig *port)
{
  if (port->role == QC_PORT_ROLE_WEIGHT)
    return port->grid.bits <= 8;
  return port->role == QC_PORT_ROLE_BIAS || (port->grid.bits <= 8 && port->n_scales <= 1 &&
                                             port->grid.rounding == QC_ROUNDING_HALF_EVEN);
}

static void
warn_of_simulation(QcScheme *self)
{
  for (guint i = 0; i < self->ports->len; i++) {
    const QcPortConfig *port = self->ports->pdata[i];
    if (port->n_scales > 0 && port->role == QC_PORT_ROLE_WEIGHT && port->value &&
        port->value->shape.rank > 4) {
      qc_scheme_warn(self,
                     "convolutions of volumes, first '%s', are int8 in the file, but qcore runs "
                     "them simulated, and counts them as float",
                     port->node->name);
      return;
    }
    if (port->n_scales > 0 && !has_integer_kernel(port)) {
      qc_scheme_warn(self,
                     "qcore has no integer kernel for some of platform %s's configs, first at node "
                     "'%s', so it runs them simulated in float",
                     self->platform_name, port->node->name);
      return;
    }
  }
}

static void
warn_of_idleness(QcScheme *self)
{
  for (guint i = 0; i < self->ports->len; i++)
    if (((QcPortConfig *)self->ports->pdata[i])->state != QC_PORT_STATE_FLOAT)
      return;
  qc_scheme_warn(self,
                 "nothing was quantized: no convolution or matrix product with constant weights is "
                 "left for platform %s",
                 self->platform_name);
}

void
qc_scheme_advise(QcScheme *self, const QcRecipe *recipe)
{
  warn_of_idleness(self);
  if (!recipe->statistics)
    return;
  warn_of_constants(self, recipe);
  warn_of_clipping(self, recipe);
  if (qc_platform_get_rules(recipe->platform)->slow_float_results)
    warn_of_float_results(self, recipe);
  if (!qc_platform_get_rules(recipe->platform)->scales_only)
    warn_of_simulation(self);
  qc_scheme_advise_on_data(self, recipe);
}
