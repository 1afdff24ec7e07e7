/* How a float graph is quantized: a config for each port of each node. The stages below fill it in,
 * in this order; then it never changes. */
#pragma once

#include "calibrate/qc-observed.h"
#include "qgraph/qc-fusion.h"
#include "quantize/qc-input-hint.h"
#include "quantize/qc-platform-private.h"
#include "quantize/qc-port-config-private.h"

/* What a user asks of a node. */
typedef enum {
  QC_OVERRIDE_NONE,
  QC_OVERRIDE_FLOAT,
  QC_OVERRIDE_INTEGER
} QcOverride;

typedef struct {
  QcOverride override;
  gboolean quantized;
  gboolean quantizes_output; /* once its fused activation has run */
  gboolean fused;            /* an activation with nothing quantized before it */
  guint attention_inputs;    /* a bit for each input that is quantized as queries, keys or values */
  guint n_inputs;            /* with the bias that correction may add */
  QcPortConfig **inputs, **outputs; /* NULL for a port that is left out */
  /* MatMul has no bias of its own, so correction gives the Add behind it this constant; or NULL. */
  QcTensor *corrected_addend;
} QcNodeScheme;

typedef struct {
  QcGraph *graph;
  QcFusion *fusion;
  QcNodeScheme *nodes; /* by node id */
  GPtrArray *ports;    /* QcPortConfig, in running order */
  GPtrArray *warnings;
  char *platform_name;
  gboolean float_weights;
  gboolean integer_addends;      /* the file has the bias behind a MatMul as int32 */
  gboolean rewrites_float_model; /* which a target that takes only scales then needs as well */
  gboolean tuned; /* on samples, so its parameters are no longer the float model's, rounded */
} QcScheme;

/* What the stages work from. */
typedef struct {
  QcPlatform *platform;
  const char *method; /* NULL leaves it to the platform */
  const char *keep_float, *force_int8;
  int weight_bits; /* 0 leaves them to the platform */
  gboolean bias_correction, float_outputs, token_scales;
  QcChannelGains channel_gains; /* none, unless the user wants equalization */
  GHashTable *given_weights;    /* see qc_graph_reopen(); may be NULL */
  QcStatistics *statistics;
  GHashTable *equalized_ranges; /* from the names of tensors with gains to a QcRange; may be NULL */
  QcInputHint input_hint;
  /* The graph at the size that it was calibrated at, without its shape arithmetic. */
  QcGraph *sized;
  /* What trials on samples have found; either may be NULL. Both go by a root config's tensor. */
  GHashTable *range_factors; /* its name to a float that its range is multiplied by */
  GHashTable *left_in_float; /* the names of those that stay float */
} QcRecipe;

/* qc-build.c: the stages up to linking, which say what is quantized but choose no scale */
QcScheme *qc_scheme_outline(QcGraph *graph, const QcRecipe *recipe, GError **error);
/* Every stage but the advice. */
QcScheme *qc_scheme_build(QcGraph *graph, const QcRecipe *recipe, GError **error);

QcScheme *qc_scheme_new(QcGraph *graph, const char *platform_name);
QcScheme *qc_scheme_ref(QcScheme *self);
void qc_scheme_unref(QcScheme *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcScheme, qc_scheme_unref)

void qc_scheme_warn(QcScheme *self, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The config of the output that gives `value`; NULL for an input or a constant. */
QcPortConfig *qc_scheme_find_source(const QcScheme *self, const QcValue *value);
/* Whether every output element is one of the first input's, or lies between them. */
gboolean qc_node_is_passive(const QcNode *node);
/* NULL unless the value has gains, and so a range that its histogram does not describe. */
const QcRange *qc_recipe_find_equalized_range(const QcRecipe *recipe, const QcValue *value);
/* The node of the sized graph that gives the same output, or NULL. */
const QcNode *qc_recipe_find_sized(const QcRecipe *recipe, const QcNode *node);

/* qc-overrides.c. The lists hold names or globs, of nodes or of their outputs. */
gboolean qc_scheme_read_overrides(QcScheme *self, QcPlatform *platform, const char *keep_float,
                                  const char *force_int8, GError **error);

/* qc-placement.c: which nodes are quantized */
gboolean qc_scheme_can_quantize(const QcScheme *self, QcPlatform *platform, const QcNode *node);
void qc_scheme_place(QcScheme *self, const QcRecipe *recipe);

/* qc-linking.c: each port's config, and which ports share a scale */
gboolean qc_scheme_configure(QcScheme *self, const QcRecipe *recipe, GError **error);
void qc_scheme_link(QcScheme *self, const QcPlatformRules *rules);

/* qc-ranges.c: the activations' scales */
gboolean qc_scheme_scale_activations(QcScheme *self, const QcRecipe *recipe, GError **error);

/* qc-narrowing.c: weight-bits */
void qc_scheme_narrow_weights(QcScheme *self, int bits);

/* qc-parameters.c: weights and biases as integers */
gboolean qc_scheme_quantize_constants(QcScheme *self, const QcRecipe *recipe, GError **error);

/* qc-advice.c: what the user should know about the result */
void qc_scheme_advise(QcScheme *self, const QcRecipe *recipe);
/* qc-data-advice.c: the part of that which concerns the calibration data */
void qc_scheme_advise_on_data(QcScheme *self, const QcRecipe *recipe);

/* qc-weights-only.c: in place of all the stages from placement on */
gboolean qc_scheme_quantize_weights(QcScheme *self, int bits, int inner_bits, GError **error);

/* qc-apply.c: the quantized graph, and that in QDQ */
QcGraph *qc_scheme_apply(const QcScheme *self, GError **error);
QcGraph *qc_scheme_emit(const QcScheme *self, GError **error);
/* The float graph, with the values that its quantized weights and biases stand for. */
QcGraph *qc_scheme_dequantize(const QcScheme *self, GError **error);

/* qc-scheme-read.c: the ports of a quantized graph, as `platform` would have configured them.
 * The scheme's graph then has quantized constants. */
QcScheme *qc_scheme_read(const QcGraph *quantized, QcPlatform *platform, GError **error);
