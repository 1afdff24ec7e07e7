/* The state of reading one file, which its graphs, subgraphs and calls of functions share. */
#pragma once

#include "onnx/qc-onnx-private.h"

typedef struct {
  const char *path;
  const QcOnnx__Model *model;
  int opset;
  GHashTable *files;     /* the paths of external data */
  GHashTable *functions; /* by domain, name and overload */
  GHashTable *prefixes;  /* of the names in each call so far */
  /* A function is read once for each call, so these keep what each message has given. */
  GHashTable *tensors, *subgraphs;
  gint64 parse_budget; /* bytes, for the messages of all subgraphs */
  gsize n_nested_nodes, n_nested_items;
} QcOnnxReader;

/* Where names are looked up: the main graph, a subgraph, or one call of a function. */
typedef struct _QcOnnxScope QcOnnxScope;
struct _QcOnnxScope {
  QcOnnxReader *reader;
  QcGraph *graph;        /* a function's nodes go into its caller's graph */
  GHashTable *values;    /* by the file's names, which need not be valid UTF-8 */
  GHashTable *constants; /* their messages; only those in use are read */
  int graph_depth, call_depth;

  /* In a subgraph. */
  QcOnnxScope *outer;
  GPtrArray *captured;  /* the outer values that the node's subgraphs use */
  GHashTable *captures; /* from those to this subgraph's inputs */

  /* In a function, and in its subgraphs. */
  const QcOnnx__Function *function;
  const QcOnnx__Node *call;
  const QcOnnxScope *caller;
  /* In a function alone. */
  const char *prefix;
  GHashTable *results; /* the caller's outputs, by the function's names for them */
};

/* Makes the tables of a scope whose other fields are set. */
void qc_onnx_scope_open(QcOnnxScope *scope);
void qc_onnx_scope_clear(QcOnnxScope *scope);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QcOnnxScope, qc_onnx_scope_clear)

QcValue *qc_onnx_define_value(QcOnnxScope *scope, const char *name, GError **error);
/* Sets `value` to NULL for an input that is left out. */
gboolean qc_onnx_find_value(QcOnnxScope *scope, const char *name, QcValue **value, GError **error);
QcTensor *qc_onnx_read_tensor(QcOnnxReader *reader, QcOnnx__Tensor *message, GError **error);

gboolean qc_onnx_read_nodes(QcOnnxScope *scope, QcOnnx__Node *const *nodes, gsize count,
                            GError **error);
/* Leaves the graph to be tidied. */
gboolean qc_onnx_read_graph(QcOnnxScope *scope, const QcOnnx__Graph *message, GError **error);

/* qc-onnx-nested.c */
GHashTable *qc_onnx_index_functions(const QcOnnx__Model *model);
const QcOnnx__Function *qc_onnx_find_function(const QcOnnxReader *reader, const QcOnnx__Node *call);
/* Adds the function's nodes to the graph. The call's outputs are defined already. */
gboolean qc_onnx_read_call(QcOnnxScope *scope, const QcOnnx__Node *call, GError **error);
/* What an attribute stands for: itself, or that of the call which it refers to, or NULL. */
const QcOnnx__Attribute *qc_onnx_resolve_attribute(const QcOnnxScope *scope,
                                                   const QcOnnx__Attribute *attribute);
/* Gives the node its subgraphs, and the inputs that they capture. */
gboolean qc_onnx_read_subgraphs(QcOnnxScope *scope, QcNode *node, const QcOnnx__Node *message,
                                GError **error);
