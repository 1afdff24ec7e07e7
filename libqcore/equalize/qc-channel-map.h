/* Which channels of a float graph's tensors must have the same gain.
 *
 * A gain enters at a layer, in its weights; behind its activation, as a Mul; or at a norm. It
 * passes through nodes that commute with it: ReLU, pools, Add, Concat, Split and the gate of a
 * squeeze-and-excite block. It leaves at the layers that read it, which divide their weights by it.
 * Channels that meet on the way form a class, and a class that reaches any other node is pinned to
 * a gain of 1.
 *
 * The skip connection of a residual Add may keep gains of its own. A Mul then turns them into those
 * of the sum.
 *
 * On a platform whose layers always round their results, a gain g may pass through SiLU or
 * HardSwish instead, as g f(x / g). */
#pragma once

#include "qgraph/qc-fusion.h"

#define QC_PINNED_CLASS 0

typedef struct {
  int axis;       /* of the channels */
  gint64 count;   /* 0 for a tensor that carries no gains */
  guint *classes; /* by channel; use qc_channel_map_get_class() */
  gboolean is_source;
} QcChannels;

/* A skip connection whose classes are not those of its Add. */
typedef struct {
  const QcNode *add, *layer;
  guint port;
} QcSkip;

typedef struct {
  const QcGraph *graph; /* borrowed */
  QcFusion *fusion;
  QcChannels *of_value; /* by value id */
  GArray *skips;        /* QcSkip */
  GArray *parents;      /* guint: a union-find forest of the classes */
  gboolean through_gates;
} QcChannelMap;

QcChannelMap *qc_channel_map_new(const QcGraph *graph, gboolean through_gates);
void qc_channel_map_free(QcChannelMap *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcChannelMap, qc_channel_map_free)

guint qc_channel_map_get_class(const QcChannelMap *self, const QcValue *value, gint64 channel);
void qc_channel_map_pin(QcChannelMap *self, const QcValue *value);
/* Gives the skip connection the gains of the sum. */
void qc_channel_map_join_skip(QcChannelMap *self, const QcSkip *skip);

/* The SiLU or HardSwish through which the gains of `value` pass, or NULL. */
const QcChain *qc_channel_map_find_gated(const QcChannelMap *self, const QcValue *value);
/* The normalized axis, if `value` is a norm's result with its gains and offsets applied; or -1. */
int qc_channel_map_find_norm_axis(const QcChannelMap *self, const QcValue *value);

/* Whether the node is a layer with float weights, into which gains can be folded. */
gboolean qc_node_takes_gains(const QcNode *node);
/* For a Mul of two activations: the one that only gates the other, and so carries no gains. */
const QcValue *qc_mul_find_gate(const QcNode *mul);

/* The root of an element in a union-find forest of guint. */
guint qc_forest_find(GArray *parents, guint element);
/* The lower root becomes that of both. */
void qc_forest_join(GArray *parents, guint a, guint b);
