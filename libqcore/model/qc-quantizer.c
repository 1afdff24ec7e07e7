#include "model/qc-quantizer.h"

#include "base/qc-error.h"
#include "base/qc-properties.h"
#include "calibrate/qc-observer.h"
#include "calibrate/qc-statistics-private.h"
#include "equalize/qc-equalization.h"
#include "graph/qc-passes.h"
#include "model/qc-model-private.h"
#include "model/qc-quantizer-private.h"
#include "quantize/qc-given.h"
#include "recover/qc-recover.h"
#include "runtime/qc-engine.h"

#define MAX_THREADS 1024

G_DEFINE_ENUM_TYPE(QcWeightsOnly, qc_weights_only,
                   G_DEFINE_ENUM_VALUE(QC_WEIGHTS_ONLY_NONE, "none"),
                   G_DEFINE_ENUM_VALUE(QC_WEIGHTS_ONLY_INT8, "int8"),
                   G_DEFINE_ENUM_VALUE(QC_WEIGHTS_ONLY_INT16, "int16"))

G_DEFINE_ENUM_TYPE(QcEffort, qc_effort, G_DEFINE_ENUM_VALUE(QC_EFFORT_FAST, "fast"),
                   G_DEFINE_ENUM_VALUE(QC_EFFORT_HIGH, "high"))

G_DEFINE_ENUM_TYPE(QcTokenScales, qc_token_scales, G_DEFINE_ENUM_VALUE(QC_TOKEN_SCALES_OFF, "off"),
                   G_DEFINE_ENUM_VALUE(QC_TOKEN_SCALES_ON, "on"))

/**
 * QcQuantizer:
 *
 * The options of quantization, as properties, and the means to apply them to calibrated models.
 */
struct _QcQuantizer {
  GObject parent;
  char *platform, *method, *keep_float, *force_int8;
  gboolean bias_correction, float_outputs, equalize;
  QcWeightsOnly weights_only;
  QcEffort effort;
  QcTokenScales token_scales;
  int weight_bits;
  double max_flips, max_loss;
  gboolean writes_float_model; /* no option: see qc_model_requantize_for_table() */
  guint threads;
  GHashTable *only_layers;
};

G_DEFINE_FINAL_TYPE(QcQuantizer, qc_quantizer, G_TYPE_OBJECT)

static void
qc_quantizer_set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec)
{
  qc_set_field(object, id, value);
}

static void
qc_quantizer_get_property(GObject *object, guint id, GValue *value, GParamSpec *spec)
{
  qc_get_field(object, id, value);
}

static void
qc_quantizer_finalize(GObject *object)
{
  QcQuantizer *self = QC_QUANTIZER(object);

  g_free(self->platform);
  g_free(self->method);
  g_free(self->keep_float);
  g_free(self->force_int8);
  G_OBJECT_CLASS(qc_quantizer_parent_class)->finalize(object);
}

static void
qc_quantizer_class_init(QcQuantizerClass *klass)
{
  GObjectClass *object_class = G_OBJECT_CLASS(klass);

  object_class->set_property = qc_quantizer_set_property;
  object_class->get_property = qc_quantizer_get_property;
  object_class->finalize = qc_quantizer_finalize;
  qc_install_field(
      object_class,
      g_param_spec_string("platform", "Platform",
                          "The target, by name or as a key file (default: onnxruntime)", NULL,
                          QC_FIELD_FLAGS),
      offsetof(QcQuantizer, platform));
  qc_install_field(object_class,
                   g_param_spec_string(
                       "method", "Method",
                       "How ranges are chosen: auto (default), minmax, percentile[:P], kl or mse",
                       NULL, QC_FIELD_FLAGS),
                   offsetof(QcQuantizer, method));
  qc_install_field(object_class,
                   g_param_spec_boolean("bias-correction", "Bias correction",
                                        "Make up in each bias for the rounding of the weights",
                                        TRUE, QC_FIELD_FLAGS),
                   offsetof(QcQuantizer, bias_correction));
  qc_install_field(
      object_class,
      g_param_spec_boolean("float-outputs", "Float outputs",
                           "Leave the last layers' outputs, and what follows them, in float", TRUE,
                           QC_FIELD_FLAGS),
      offsetof(QcQuantizer, float_outputs));
  qc_install_field(
      object_class,
      g_param_spec_boolean("equalize", "Equalize",
                           "Give weak channels a gain that the next layers undo; needs method auto",
                           TRUE, QC_FIELD_FLAGS),
      offsetof(QcQuantizer, equalize));
  qc_install_field(
      object_class,
      g_param_spec_enum("token-scales", "Token scales",
                        "Give each token of a transformer its own scale, found at run time",
                        QC_TYPE_TOKEN_SCALES, QC_TOKEN_SCALES_OFF, QC_FIELD_FLAGS),
      offsetof(QcQuantizer, token_scales));
  qc_install_field(object_class,
                   g_param_spec_string("keep-float", "Keep float",
                                       "Nodes to leave in float: names or globs, with commas", NULL,
                                       QC_FIELD_FLAGS),
                   offsetof(QcQuantizer, keep_float));
  qc_install_field(
      object_class,
      g_param_spec_string(
          "force-int8", "Force int8",
          "Nodes to quantize even where they would stay float: names or globs, with commas", NULL,
          QC_FIELD_FLAGS),
      offsetof(QcQuantizer, force_int8));
  qc_install_field(
      object_class,
      g_param_spec_enum("weights-only", "Weights only",
                        "Store the weights as int8 or int16 and compute in float; needs no data",
                        QC_TYPE_WEIGHTS_ONLY, QC_WEIGHTS_ONLY_NONE, QC_FIELD_FLAGS),
      offsetof(QcQuantizer, weights_only));
  qc_install_field(
      object_class,
      g_param_spec_int(
          "weight-bits", "Weight bits",
          "Bits for all weights but the first, last and depthwise layers'; 0 for the platform's", 0,
          16, 0, QC_FIELD_FLAGS),
      offsetof(QcQuantizer, weight_bits));
  qc_install_field(
      object_class,
      g_param_spec_enum("effort", "Effort",
                        "fast uses the statistics alone; high also tunes on kept samples",
                        QC_TYPE_EFFORT, QC_EFFORT_FAST, QC_FIELD_FLAGS),
      offsetof(QcQuantizer, effort));
  qc_install_field(object_class,
                   g_param_spec_double("max-flips", "Most flips",
                                       "Leave tensors in float until at most this percentage of "
                                       "top classes changes; implies effort=high; -1 for none",
                                       -1, 100, -1, QC_FIELD_FLAGS),
                   offsetof(QcQuantizer, max_flips));
  qc_install_field(
      object_class,
      g_param_spec_double(
          "max-loss", "Most loss",
          "Leave tensors in float until the task's measure, such as mAP, "
          "is expected to lose at most this many points; implies effort=high; -1 for none",
          -1, 100, -1, QC_FIELD_FLAGS),
      offsetof(QcQuantizer, max_loss));
  qc_install_field(object_class,
                   g_param_spec_uint("threads", "Threads",
                                     "Threads to use; 0 for one on each processor", 0, MAX_THREADS,
                                     0, QC_FIELD_FLAGS),
                   offsetof(QcQuantizer, threads));
}

static void
qc_quantizer_init(QcQuantizer *self)
{
  self->bias_correction = self->float_outputs = self->equalize = TRUE;
  self->max_flips = self->max_loss = -1;
}

/**
 * qc_quantizer_new:
 *
 * Returns: (transfer full): a quantizer with the default options
 */
QcQuantizer *
qc_quantizer_new(void)
{
  return g_object_new(QC_TYPE_QUANTIZER, NULL);
}

void
qc_quantizer_limit_recovery(QcQuantizer *self, GHashTable *only_layers)
{
  self->only_layers = only_layers;
}

static gboolean
needs_samples(const QcQuantizer *self)
{
  return self->effort == QC_EFFORT_HIGH || self->max_flips >= 0 || self->max_loss >= 0;
}

/* A method that is asked for by name judges each tensor's histogram, which gains would change. */
static gboolean
equalizes(const QcQuantizer *self)
{
  return self->equalize && !self->weights_only &&
         (!self->method || g_str_equal(self->method, "auto"));
}

static gboolean
check_numbers(const QcQuantizer *self, GError **error)
{
  if (self->weight_bits == 1)
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "weight-bits must be from 2 to 16");
  if (self->weights_only && needs_samples(self))
    return qc_fail(
        error, QC_ERROR_INVALID_OPTION,
        "weights-only uses no samples, so it cannot go with effort=high, max-flips or max-loss");
  if (self->weights_only && self->token_scales)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "weights-only quantizes no activations, so it cannot go with token-scales");
  if (self->max_flips >= 0 && self->max_loss >= 0)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "max-flips is max-loss for classifiers; give only one");
  return TRUE;
}

static QcPlatform *
check_names(QcQuantizer *self, GError **error)
{
  if (!check_numbers(self, error))
    return NULL;

  g_autoptr(QcObserver) observer = self->method ? qc_observer_find(self->method, error) : NULL;

  g_autoptr(QcPlatform) platform =
      self->method && !observer ? NULL : qc_platform_find(self->platform, error);
  const QcPlatformRules *rules = platform ? qc_platform_get_rules(platform) : NULL;

  if (rules && self->token_scales &&
      (rules->scales_only || !rules->float_outputs || !self->float_outputs)) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_OPTION,
                "token-scales needs float-outputs, and a platform that runs ONNX, such as "
                "onnxruntime or openvino");
    return NULL;
  }
  return g_steal_pointer(&platform);
}

static QcScheme *
start_scheme(QcQuantizer *self, QcPlatform *platform, QcModel *model, GError **error)
{
  g_autoptr(QcScheme) scheme = qc_scheme_new(model->graph, qc_platform_get_rules(platform)->name);

  return qc_scheme_read_overrides(scheme, platform, self->keep_float, self->force_int8, error)
             ? g_steal_pointer(&scheme)
             : NULL;
}

/**
 * qc_quantizer_check:
 * @self: a quantizer
 * @model: (nullable): the model that will be quantized; it needs no statistics yet
 * @error: return location for an error
 *
 * Finds wrong options before time is spent on calibration.
 *
 * Returns: whether the options are valid, and fit @model
 */
gboolean
qc_quantizer_check(QcQuantizer *self, QcModel *model, GError **error)
{
  g_return_val_if_fail(QC_IS_QUANTIZER(self), FALSE);

  g_autoptr(QcPlatform) platform = check_names(self, error);
  if (!platform || !model)
    return platform != NULL;
  if (!qc_model_check_quantizable(model, error))
    return FALSE;

  g_autoptr(QcScheme) scheme = start_scheme(self, platform, model, error);
  if (scheme && (self->max_flips < 0 || qc_graph_check_classifier(model->graph, error)))
    return TRUE;
  g_prefix_error(error, "%s: ", model->name);
  return FALSE;
}

/**
 * qc_quantizer_get_needs:
 * @self: a quantizer
 *
 * Returns: what calibration must record for these options
 */
QcNeeds
qc_quantizer_get_needs(QcQuantizer *self)
{
  g_autoptr(QcPlatform) platform = qc_platform_find(self->platform, NULL);

  return (platform ? qc_platform_get_needs(platform) : 0) |
         (needs_samples(self) ? QC_NEEDS_SAMPLES : 0);
}

static QcScheme *
quantize_weights(QcQuantizer *self, QcPlatform *platform, QcModel *model, GError **error)
{
  g_autoptr(QcScheme) scheme = start_scheme(self, platform, model, error);
  int bits = self->weights_only == QC_WEIGHTS_ONLY_INT8 ? 8 : 16;

  return scheme && qc_scheme_quantize_weights(scheme, bits, self->weight_bits, error)
             ? g_steal_pointer(&scheme)
             : NULL;
}

static QcGraph *
size_as_calibrated(QcGraph *graph, const QcStatistics *statistics, GError **error)
{
  g_autoptr(QcGraph) single = qc_graph_for_one_sample(graph);

  return qc_graph_specialize(single, (const QcShape *)statistics->input_shapes->data, error);
}

/* Replaces the graph, and what the recipe knows of it, with those that `equalized` then holds. */
static gboolean
run_stage(QcEqualizeStage *stage, QcGraph **graph, QcRecipe *recipe, QcEqualized *equalized,
          GError **error)
{
  if (!stage(*graph, recipe, equalized, error))
    return FALSE;
  if (!equalized->graph)
    return TRUE;

  *graph = equalized->graph;
  recipe->statistics = equalized->statistics;
  recipe->equalized_ranges = equalized->ranges;
  recipe->sized = equalized->sized = size_as_calibrated(*graph, recipe->statistics, error);
  return recipe->sized != NULL;
}

static QcScheme *
quantize_all(QcQuantizer *self, QcPlatform *platform, QcModel *model, GError **error)
{
  const QcPlatformRules *rules = qc_platform_get_rules(platform);

  if (!model->statistics) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_OPTION,
                "there are no statistics; give it data to calibrate on or a .qcal file, or set "
                "weights-only");
    return NULL;
  }

  gboolean is_float = !qc_model_is_quantized(model);
  g_autoptr(GHashTable) given_weights =
      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)qc_quant_params_unref);
  g_autoptr(QcGraph) source =
      is_float ? qc_graph_ref(model->graph) : qc_graph_reopen(model->graph, given_weights, error);
  g_autoptr(QcGraph) sized = source ? size_as_calibrated(source, model->statistics, error) : NULL;
  QcRecipe recipe = {
      .platform = platform,
      .method = self->method,
      .keep_float = self->keep_float,
      .force_int8 = self->force_int8,
      .weight_bits = self->weight_bits,
      .bias_correction = self->bias_correction && rules->bias_correction,
      .float_outputs = self->float_outputs && rules->float_outputs,
      .channel_gains = equalizes(self) && is_float ? rules->channel_gains : QC_CHANNEL_GAINS_NONE,
      .token_scales = self->token_scales == QC_TOKEN_SCALES_ON,
      .given_weights = given_weights,
      .statistics = model->statistics,
      .input_hint = model->input_hint,
      .sized = sized,
  };
  if (self->writes_float_model && is_float) {
    recipe.bias_correction = self->bias_correction;
    recipe.channel_gains = MAX(recipe.channel_gains, QC_CHANNEL_GAINS_WEIGHTS);
  }

  g_auto(QcEqualized) equalized = {0}, with_input_gains = {0}, with_token_scales = {0};
  QcGraph *graph = source;
  if (!sized ||
      (recipe.channel_gains && !run_stage(qc_equalize_graph, &graph, &recipe, &equalized, error)) ||
      (recipe.channel_gains == QC_CHANNEL_GAINS_ACTIVATIONS &&
       !run_stage(qc_equalize_depthwise_inputs, &graph, &recipe, &with_input_gains, error)) ||
      (recipe.token_scales &&
       !run_stage(qc_add_token_scales, &graph, &recipe, &with_token_scales, error)))
    return NULL;
  if (needs_samples(self)) {
    QcRecoveryOptions options = {.model = model,
                                 .threads = self->threads,
                                 .max_flips = self->max_flips,
                                 .max_loss = self->max_loss,
                                 .only_layers = self->only_layers};
    return qc_recover(graph, &recipe, &options, error);
  }

  QcScheme *scheme = qc_scheme_build(graph, &recipe, error);
  if (scheme)
    qc_scheme_advise(scheme, &recipe);
  return scheme;
}

static QcQuantizer *
copy_options(QcQuantizer *self)
{
  QcQuantizer *copy = qc_quantizer_new();
  guint count;
  g_autofree GParamSpec **specs = g_object_class_list_properties(G_OBJECT_GET_CLASS(self), &count);

  for (guint i = 0; i < count; i++) {
    g_auto(GValue) value = G_VALUE_INIT;
    g_object_get_property(G_OBJECT(self), specs[i]->name, &value);
    g_object_set_property(G_OBJECT(copy), specs[i]->name, &value);
  }
  return copy;
}

/**
 * qc_quantizer_run:
 * @self: a quantizer
 * @model: a float model with statistics, which only weights-only does without
 * @error: return location for an error
 *
 * High effort takes a while. To be able to stop it, call g_cancellable_push_current() first;
 * the error is then %G_IO_ERROR_CANCELLED.
 *
 * Returns: (transfer full): the quantized model
 */
QcModel *
qc_quantizer_run(QcQuantizer *self, QcModel *model, GError **error)
{
  g_return_val_if_fail(QC_IS_QUANTIZER(self) && QC_IS_MODEL(model), NULL);

  g_autoptr(QcPlatform) platform = check_names(self, error);
  if (!platform || !qc_model_check_quantizable(model, error))
    return NULL;
  g_autoptr(QcScheme) scheme = self->weights_only ? quantize_weights(self, platform, model, error)
                                                  : quantize_all(self, platform, model, error);
  QcGraph *graph = scheme ? qc_scheme_emit(scheme, error) : NULL;
  if (!graph) {
    g_prefix_error(error, "%s: ", model->name);
    return NULL;
  }

  QcModel *result = qc_model_derive(model);
  scheme->rewrites_float_model = self->writes_float_model;
  g_hash_table_insert(graph->metadata, g_strdup(QC_KEY_PLATFORM), g_strdup(scheme->platform_name));
  qc_graph_unref(result->graph);
  result->graph = graph;
  result->scheme = g_steal_pointer(&scheme);
  result->source = g_object_ref(model);
  result->options = G_OBJECT(copy_options(self));
  return result;
}

QcModel *
qc_model_requantize_for_table(QcModel *model, gboolean with_float_model, const char *other_platform,
                              GError **error)
{
  if (!model->scheme || model->scheme->tuned || !equalizes(QC_QUANTIZER(model->options)))
    return g_object_ref(model);

  g_autoptr(QcQuantizer) quantizer = copy_options(QC_QUANTIZER(model->options));
  g_autoptr(QcPlatform) platform = qc_platform_find(quantizer->platform, error);
  if (!platform)
    return NULL;
  const QcPlatformRules *rules = qc_platform_get_rules(platform);
  if (with_float_model ? !rules->scales_only : !rules->channel_gains)
    return g_object_ref(model);

  if (other_platform)
    g_object_set(quantizer, "platform", other_platform, NULL);
  quantizer->equalize = quantizer->writes_float_model = with_float_model;
  g_autoptr(QcModel) source = qc_model_with_preprocess(model->source, model->preprocess);
  return qc_quantizer_run(quantizer, source, error);
}
