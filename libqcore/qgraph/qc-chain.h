/* Pointwise nodes that together are one function of one tensor, such as SiLU written as Sigmoid and
 * Mul. Nothing inside a chain is quantized, and a plan computes it in one step. */
#pragma once

#include "graph/qc-op.h"

G_BEGIN_DECLS

#define QC_CHAIN_MAX_NODES 32
/* Beyond this, a table for each channel no longer stays in cache. */
#define QC_CHAIN_MAX_CHANNELS 4096

typedef struct {
  QcValue *source, *result;
  QcNode *nodes[QC_CHAIN_MAX_NODES]; /* in running order */
  guint n_nodes;
  int channel_axis; /* along which its constants vary; -1 when all are scalars */
  gint64 n_channels;
} QcChain;

/* The longest chain that `first` starts, and whose inner values nothing else uses. */
gboolean qc_chain_find(const QcGraph *graph, QcNode *first, QcChain *chain);

/* Whether nothing but the chain reads its source. */
gboolean qc_chain_owns_source(const QcGraph *graph, const QcChain *chain);

/* The function at `count` points: a row of results for each channel. NULL if a node fails. */
float *qc_chain_evaluate(const QcChain *chain, const float *points, gint64 count);

G_END_DECLS
