/* What a .qcal file knows its model by: nodes, wiring and constants as the file has them. */
#include "base/qc-hash.h"
#include "model/qc-model-private.h"

static guint64
add_text(guint64 hash, const char *text)
{
  return qc_hash(hash, text, strlen(text));
}

static guint64
add_tensor(guint64 hash, const QcTensor *tensor)
{
  QcArray array = qc_tensor_array(tensor);

  hash = qc_hash(hash + array.dtype, array.shape.dims, array.shape.rank * sizeof(gint64));
  return qc_hash(hash, array.data, g_bytes_get_size(qc_tensor_get_bytes(tensor)));
}

static guint64
add_values(guint64 hash, QcValue *const *values, guint count)
{
  for (guint i = 0; i < count; i++) {
    hash = add_text(hash, values[i] ? values[i]->name : "");
    if (values[i] && values[i]->constant)
      hash = add_tensor(hash, values[i]->constant);
  }
  return hash + count;
}

static guint64
add_attribute(guint64 hash, const QcAttribute *attribute)
{
  hash = add_text(hash, attribute->name);
  if (attribute->type == QC_ATTRIBUTE_TENSOR)
    return add_tensor(hash, attribute->data);
  if (attribute->type == QC_ATTRIBUTE_STRING)
    return add_text(hash, attribute->data);
  if (attribute->type == QC_ATTRIBUTE_STRINGS) {
    for (char **text = attribute->data; *text; text++)
      hash = add_text(hash, *text);
    return hash;
  }
  if (attribute->type == QC_ATTRIBUTE_GRAPH) {
    const QcGraph *subgraph = attribute->data;

    /* A branch may have no nodes, and only pass on a constant or a value from outside. */
    return add_values(hash + qc_graph_fingerprint(subgraph), (QcValue **)subgraph->outputs->pdata,
                      subgraph->outputs->len);
  }

  gboolean floats = attribute->type == QC_ATTRIBUTE_FLOAT || attribute->type == QC_ATTRIBUTE_FLOATS;
  return qc_hash(hash, attribute->data,
                 attribute->count * (floats ? sizeof(float) : sizeof(gint64)));
}

guint64
qc_graph_fingerprint(const QcGraph *graph)
{
  guint64 hash = add_values(0, (QcValue **)graph->inputs->pdata, graph->inputs->len);

  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    hash = add_values(add_text(hash, node->op->name), node->inputs, node->n_inputs);
    hash = add_values(hash, node->outputs, node->n_outputs);
    for (guint j = 0; node->attributes && j < node->attributes->len; j++)
      hash = add_attribute(hash, node->attributes->pdata[j]);
  }
  return hash;
}
