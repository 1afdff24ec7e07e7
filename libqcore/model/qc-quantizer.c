#include "model/qc-quantizer.h"

#include "base/qc-error.h"
#include "base/qc-properties.h"
#include "calibrate/qc-observer.h"
#include "calibrate/qc-statistics-private.h"
#include "graph/qc-passes.h"
#include "model/qc-model-private.h"
#include "runtime/qc-engine.h"

G_DEFINE_ENUM_TYPE(QcWeightsOnly, qc_weights_only,
                   G_DEFINE_ENUM_VALUE(QC_WEIGHTS_ONLY_NONE, "none"),
                   G_DEFINE_ENUM_VALUE(QC_WEIGHTS_ONLY_INT8, "int8"),
                   G_DEFINE_ENUM_VALUE(QC_WEIGHTS_ONLY_INT16, "int16"))

/**
 * QcQuantizer:
 *
 * The options of quantization, as properties, and the means to apply them to calibrated models.
 */
struct _QcQuantizer {
  GObject parent;
  char *platform, *method, *keep_float, *force_int8;
  gboolean bias_correction, float_outputs;
  QcWeightsOnly weights_only;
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
}

static void
qc_quantizer_init(QcQuantizer *self)
{
  self->bias_correction = self->float_outputs = TRUE;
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

static QcPlatform *
check_names(QcQuantizer *self, GError **error)
{
  g_autoptr(QcObserver) observer = self->method ? qc_observer_find(self->method, error) : NULL;

  return self->method && !observer ? NULL : qc_platform_find(self->platform, error);
}

static QcScheme *
start_scheme(QcQuantizer *self, QcPlatform *platform, QcModel *model, GError **error)
{
  if (!qc_model_check_float(model, error))
    return NULL;

  g_autoptr(QcScheme) scheme = qc_scheme_new(model->graph, qc_platform_get_rules(platform)->name);
  if (qc_scheme_read_wishes(scheme, platform, self->keep_float, self->force_int8, error))
    return g_steal_pointer(&scheme);
  g_prefix_error(error, "%s: ", model->name);
  return NULL;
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
  g_autoptr(QcScheme) scheme =
      platform && model ? start_scheme(self, platform, model, error) : NULL;
  return model ? scheme != NULL : platform != NULL;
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

  return platform ? qc_platform_get_needs(platform) : QC_NEEDS_USUAL;
}

static gboolean
fill_scheme(QcQuantizer *self, QcScheme *scheme, QcPlatform *platform, QcModel *model,
            GError **error)
{
  const QcPlatformRules *rules = qc_platform_get_rules(platform);

  if (self->weights_only)
    return qc_scheme_quantize_weights(scheme, self->weights_only == QC_WEIGHTS_ONLY_INT8 ? 8 : 16,
                                      error);
  if (!model->statistics)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "there are no statistics; give it data to calibrate on or a .qcal file, or set "
                   "weights-only");

  g_autoptr(QcGraph) single = qc_graph_for_one_sample(model->graph);
  g_autoptr(QcGraph) sized =
      qc_graph_specialize(single, (const QcShape *)model->statistics->input_shapes->data, error);
  QcRecipe recipe = {platform,
                     self->method,
                     self->bias_correction && rules->bias_correction,
                     self->float_outputs && rules->float_outputs,
                     model->statistics,
                     sized};
  if (!sized)
    return FALSE;

  qc_scheme_place(scheme, &recipe);
  if (!qc_scheme_configure(scheme, &recipe, error))
    return FALSE;
  qc_scheme_link(scheme);
  if (!qc_scheme_scale_activations(scheme, &recipe, error) ||
      !qc_scheme_bake(scheme, &recipe, error))
    return FALSE;
  qc_scheme_advise(scheme, &recipe);
  return TRUE;
}

/**
 * qc_quantizer_run:
 * @self: a quantizer
 * @model: a float model with statistics, which only weights-only does without
 * @error: return location for an error
 *
 * Returns: (transfer full): the quantized model
 */
QcModel *
qc_quantizer_run(QcQuantizer *self, QcModel *model, GError **error)
{
  g_return_val_if_fail(QC_IS_QUANTIZER(self) && QC_IS_MODEL(model), NULL);

  g_autoptr(QcPlatform) platform = check_names(self, error);
  g_autoptr(QcScheme) scheme = platform ? start_scheme(self, platform, model, error) : NULL;
  if (!scheme)
    return NULL;
  QcGraph *graph =
      fill_scheme(self, scheme, platform, model, error) ? qc_scheme_emit(scheme, error) : NULL;
  if (!graph) {
    g_prefix_error(error, "%s: ", model->name);
    return NULL;
  }

  QcModel *result = qc_model_derive(model);
  g_hash_table_insert(graph->metadata, g_strdup(QC_KEY_PLATFORM), g_strdup(scheme->platform_name));
  qc_graph_unref(result->graph);
  result->graph = graph;
  g_clear_pointer(&result->scheme, qc_scheme_unref);
  result->scheme = g_steal_pointer(&scheme);
  return result;
}
