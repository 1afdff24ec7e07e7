/* The branches and bodies of If, Loop and Scan. A value of the enclosing graph that they use is an
 * ordinary input of the node (see QcGraph.n_captured), so passes need not look inside. */
#pragma once

#include "graph/qc-graph.h"

#define QC_MAX_GRAPH_DEPTH 8

/* NULL when absent. */
const QcGraph *qc_node_get_graph(const QcNode *node, const char *name);
void qc_node_set_graph(QcNode *node, const char *name, QcGraph *graph);
/* Any one of the node's subgraphs, or NULL. */
const QcGraph *qc_node_find_subgraph(const QcNode *node);
/* How many inputs come ahead of the captured ones. */
guint qc_node_count_own_inputs(const QcNode *node);

/* A copy of the subgraph `name` whose captured inputs are described as the node's are. */
QcGraph *qc_node_open_subgraph(const QcNode *node, const char *name);
/* Upgrades a copy from qc_node_open_subgraph(), and stores it in the node. */
gboolean qc_node_upgrade_subgraph(QcNode *node, const char *name, QcGraph *copy, int opset,
                                  GError **error);
/* Replaces the node by the nodes of a subgraph that has only captured inputs. */
void qc_graph_inline(QcGraph *graph, QcNode *node, const QcGraph *subgraph);
