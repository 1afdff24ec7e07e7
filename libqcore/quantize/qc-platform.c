#include "base/qc-error.h"
#include "base/qc-properties.h"
#include "base/qc-registry.h"
#include "base/qc-text.h"
#include "quantize/qc-platform-private.h"

G_DEFINE_ENUM_TYPE(QcSharing, qc_sharing, G_DEFINE_ENUM_VALUE(QC_SHARING_OWN, "own"),
                   G_DEFINE_ENUM_VALUE(QC_SHARING_SIMILAR, "similar"),
                   G_DEFINE_ENUM_VALUE(QC_SHARING_SHARED, "shared"))

G_DEFINE_ENUM_TYPE(QcChannelGains, qc_channel_gains,
                   G_DEFINE_ENUM_VALUE(QC_CHANNEL_GAINS_NONE, "none"),
                   G_DEFINE_ENUM_VALUE(QC_CHANNEL_GAINS_WEIGHTS, "weights"),
                   G_DEFINE_ENUM_VALUE(QC_CHANNEL_GAINS_ACTIVATIONS, "activations"),
                   G_DEFINE_ENUM_VALUE(QC_CHANNEL_GAINS_GATES, "gates"))

typedef QcPlatformRules QcPlatformPrivate;

static const struct {
  const char *name, *blurb;
  gboolean initial;
  guint offset;
} switches[] = {
    {"bias-correction", "Whether biases may be corrected", TRUE,
     offsetof(QcPlatformRules, bias_correction)},
    {"float-outputs", "Whether the last layers may give float", TRUE,
     offsetof(QcPlatformRules, float_outputs)},
    {"float-results", "Whether an integer layer can give float at all", TRUE,
     offsetof(QcPlatformRules, float_results)},
    {"fixed-scales",
     "Whether Sigmoid and Tanh give their whole range, and a local average keeps its input's scale",
     FALSE, offsetof(QcPlatformRules, fixed_scales)},
    {"fuse-residuals", "Whether a residual Add takes a convolution's result unquantized", FALSE,
     offsetof(QcPlatformRules, fuse_residuals)},
    {"float-weights", "Whether ONNX files hold weights in float, ahead of a QuantizeLinear", FALSE,
     offsetof(QcPlatformRules, float_weights)},
    {"exact-additions", "Whether the scales of an Add's inputs are adjusted to make it exact", TRUE,
     offsetof(QcPlatformRules, exact_additions)},
    {"scales-only", "Whether the target takes a table of scales, and not the ONNX file", FALSE,
     offsetof(QcPlatformRules, scales_only)},
    {"slow-float-results", "Whether the target runs a convolution in float if its result is float",
     FALSE, offsetof(QcPlatformRules, slow_float_results)},
};

/**
 * QcPlatform:
 *
 * What a deployment target can run. Its properties say which nodes are quantized, and
 * qc_platform_configure() says how. Derive from it and call qc_registry_add() to add one.
 */
G_DEFINE_ABSTRACT_TYPE_WITH_PRIVATE(QcPlatform, qc_platform, G_TYPE_OBJECT)

static void
qc_platform_set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec)
{
  qc_set_field(qc_platform_get_instance_private(QC_PLATFORM(object)), id, value);
}

static void
qc_platform_get_property(GObject *object, guint id, GValue *value, GParamSpec *spec)
{
  qc_get_field(qc_platform_get_rules(QC_PLATFORM(object)), id, value);
}

static void
qc_platform_finalize(GObject *object)
{
  const QcPlatformRules *rules = qc_platform_get_rules(QC_PLATFORM(object));

  g_free(rules->name);
  g_free(rules->operators);
  g_free(rules->fusable);
  G_OBJECT_CLASS(qc_platform_parent_class)->finalize(object);
}

static void
qc_platform_class_init(QcPlatformClass *klass)
{
  GObjectClass *object_class = G_OBJECT_CLASS(klass);

  object_class->set_property = qc_platform_set_property;
  object_class->get_property = qc_platform_get_property;
  object_class->finalize = qc_platform_finalize;
  qc_install_field(object_class,
                   g_param_spec_string("name", NULL, "What it was found by", NULL,
                                       QC_FIELD_FLAGS | G_PARAM_CONSTRUCT_ONLY),
                   offsetof(QcPlatformRules, name));
  qc_install_field(object_class,
                   g_param_spec_string("operators", NULL,
                                       "The types that it can quantize, with commas", NULL,
                                       QC_FIELD_FLAGS),
                   offsetof(QcPlatformRules, operators));
  qc_install_field(object_class,
                   g_param_spec_string("fusable", NULL,
                                       "The activations that fuse with the node before them", NULL,
                                       QC_FIELD_FLAGS),
                   offsetof(QcPlatformRules, fusable));
  qc_install_field(object_class,
                   g_param_spec_enum("add-scales", NULL, "How an Add's inputs share scales",
                                     QC_TYPE_SHARING, QC_SHARING_OWN, QC_FIELD_FLAGS),
                   offsetof(QcPlatformRules, add_scales));
  qc_install_field(object_class,
                   g_param_spec_enum("concat-scales", NULL, "How a Concat's ports share scales",
                                     QC_TYPE_SHARING, QC_SHARING_OWN, QC_FIELD_FLAGS),
                   offsetof(QcPlatformRules, concat_scales));
  qc_install_field(object_class,
                   g_param_spec_enum("channel-gains", NULL,
                                     "The forms of equalization that it carries",
                                     QC_TYPE_CHANNEL_GAINS, QC_CHANNEL_GAINS_NONE, QC_FIELD_FLAGS),
                   offsetof(QcPlatformRules, channel_gains));
  for (gsize i = 0; i < G_N_ELEMENTS(switches); i++)
    qc_install_field(object_class,
                     g_param_spec_boolean(switches[i].name, NULL, switches[i].blurb,
                                          switches[i].initial, QC_FIELD_FLAGS),
                     switches[i].offset);
}

static void
qc_platform_init(QcPlatform *self)
{
  QcPlatformRules *rules = qc_platform_get_instance_private(self);

  for (gsize i = 0; i < G_N_ELEMENTS(switches); i++)
    G_STRUCT_MEMBER(gboolean, rules, switches[i].offset) = switches[i].initial;
}

const QcPlatformRules *
qc_platform_get_rules(QcPlatform *self)
{
  return qc_platform_get_instance_private(self);
}

gboolean
qc_list_has(const char *list, const char *word)
{
  g_auto(GStrv) words = qc_split_list(list);

  return g_strv_contains((const char *const *)words, word);
}

static gboolean
lists_clamps(const char *list)
{
  return qc_list_has(list, QC_ANY_ACTIVATION) ||
         (qc_list_has(list, "Relu") && qc_list_has(list, "Clip"));
}

QcNeeds
qc_platform_get_needs(QcPlatform *self)
{
  const QcPlatformRules *rules = qc_platform_get_rules(self);

  return lists_clamps(rules->operators) && lists_clamps(rules->fusable) ? QC_NEEDS_USUAL
                                                                        : QC_NEEDS_EVERY_TENSOR;
}

/**
 * qc_platform_find:
 * @name: (nullable): a registered name; the path of a key file, which has a "/" or ends in ".ini";
 *   or %NULL for "onnxruntime"
 * @error: return location for an error
 *
 * Returns: (transfer full): a new platform
 */
QcPlatform *
qc_platform_find(const char *name, GError **error)
{
  if (name && (strchr(name, G_DIR_SEPARATOR) || g_str_has_suffix(name, ".ini")))
    return qc_key_file_platform_load(name, error);

  g_autoptr(QcPlatform) self =
      (QcPlatform *)qc_registry_create(QC_TYPE_PLATFORM, name ? name : QC_DEFAULT_PLATFORM, error);
  if (!self || qc_platform_get_rules(self)->operators)
    return g_steal_pointer(&self);
  g_set_error(error, QC_ERROR, QC_ERROR_FAILED, "platform %s has not set its property 'operators'",
              name);
  return NULL;
}

/**
 * qc_platform_configure: (virtual configure)
 * @self: a platform
 * @port: a config that knows its node and role, and is float so far
 *
 * Sets the properties of @port, and its state to %QC_PORT_STATE_ACTIVE if it is to be quantized.
 */
void
qc_platform_configure(QcPlatform *self, QcPortConfig *port)
{
  if (QC_PLATFORM_GET_CLASS(self)->configure)
    QC_PLATFORM_GET_CLASS(self)->configure(self, port);
}
