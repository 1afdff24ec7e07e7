/* Rules that were fitted to particular models. Each has a name, by which `qcore inspect` says where
 * it applies. */
#pragma once

#include "graph/qc-graph.h"

typedef struct {
  const char *name, *summary;
  /* For a node of a float or quantized graph with static shapes. */
  gboolean (*applies)(const QcNode *node);
} QcNamedRule;

/* Ends with a rule that has no name. */
extern const QcNamedRule qc_named_rules[];

gboolean qc_rule_expectation_layer(const QcNode *node);
gboolean qc_rule_sampling_positions(const QcNode *node);
gboolean qc_rule_probability_map(const QcNode *node);
