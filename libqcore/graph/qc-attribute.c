#include "graph/qc-edit.h"
#include "graph/qc-subgraph.h"

static void
clear_attribute(gpointer data)
{
  QcAttribute *attribute = data;

  if (attribute->type == QC_ATTRIBUTE_TENSOR)
    qc_tensor_unref(attribute->data);
  else if (attribute->type == QC_ATTRIBUTE_GRAPH)
    qc_graph_unref(attribute->data);
  else if (attribute->type == QC_ATTRIBUTE_STRINGS)
    g_strfreev(attribute->data);
  else
    g_free(attribute->data);
  g_free(attribute->name);
}

void
qc_attribute_unref(gpointer attribute)
{
  g_atomic_rc_box_release_full(attribute, clear_attribute);
}

static gboolean
has_name(gconstpointer attribute, gconstpointer name)
{
  return strcmp(((const QcAttribute *)attribute)->name, name) == 0;
}

const QcAttribute *
qc_node_get_attribute(const QcNode *node, const char *name, QcAttributeType type)
{
  guint index;

  if (!g_ptr_array_find_with_equal_func(node->attributes, name, has_name, &index))
    return NULL;
  const QcAttribute *attribute = node->attributes->pdata[index];
  return attribute->type == type ? attribute : NULL;
}

void
qc_node_remove_attribute(QcNode *node, const char *name)
{
  guint index;

  if (g_ptr_array_find_with_equal_func(node->attributes, name, has_name, &index))
    g_ptr_array_remove_index(node->attributes, index);
}

static void
attach(QcNode *node, QcAttribute *attribute)
{
  qc_node_remove_attribute(node, attribute->name);
  g_ptr_array_add(node->attributes, attribute);
}

void
qc_node_copy_attributes(QcNode *node, const QcNode *source)
{
  for (guint i = 0; i < source->attributes->len; i++)
    attach(node, g_atomic_rc_box_acquire(source->attributes->pdata[i]));
}

static void
set(QcNode *node, const char *name, QcAttributeType type, gpointer data, gsize count)
{
  QcAttribute *attribute = g_atomic_rc_box_new(QcAttribute);

  *attribute = (QcAttribute){g_strdup(name), type, count, data};
  attach(node, attribute);
}

/* Never NULL, so that an empty list differs from an absent one. */
static gpointer
duplicate(gconstpointer data, gsize size)
{
  return size > 0 ? g_memdup2(data, size) : g_new0(gint64, 1);
}

void
qc_node_set_int(QcNode *node, const char *name, gint64 value)
{
  set(node, name, QC_ATTRIBUTE_INT, duplicate(&value, sizeof value), 1);
}

void
qc_node_set_float(QcNode *node, const char *name, float value)
{
  set(node, name, QC_ATTRIBUTE_FLOAT, duplicate(&value, sizeof value), 1);
}

void
qc_node_set_ints(QcNode *node, const char *name, const gint64 *values, gsize count)
{
  set(node, name, QC_ATTRIBUTE_INTS, duplicate(values, count * sizeof *values), count);
}

void
qc_node_set_floats(QcNode *node, const char *name, const float *values, gsize count)
{
  set(node, name, QC_ATTRIBUTE_FLOATS, duplicate(values, count * sizeof *values), count);
}

void
qc_node_set_string(QcNode *node, const char *name, const char *value)
{
  set(node, name, QC_ATTRIBUTE_STRING, g_strdup(value), 0);
}

void
qc_node_set_tensor(QcNode *node, const char *name, QcTensor *tensor)
{
  set(node, name, QC_ATTRIBUTE_TENSOR, qc_tensor_ref(tensor), 0);
}

void
qc_node_set_strings(QcNode *node, const char *name, const char *const *texts, gsize count)
{
  GStrv copies = g_new0(char *, count + 1);

  for (gsize i = 0; i < count; i++)
    copies[i] = g_strdup(texts[i]);
  set(node, name, QC_ATTRIBUTE_STRINGS, copies, 0);
}

void
qc_node_set_graph(QcNode *node, const char *name, QcGraph *graph)
{
  set(node, name, QC_ATTRIBUTE_GRAPH, qc_graph_ref(graph), 0);
}

const QcGraph *
qc_node_get_graph(const QcNode *node, const char *name)
{
  const QcAttribute *attribute = qc_node_get_attribute(node, name, QC_ATTRIBUTE_GRAPH);

  return attribute ? attribute->data : NULL;
}

gint64
qc_node_get_int(const QcNode *node, const char *name, gint64 fallback)
{
  const QcAttribute *attribute = qc_node_get_attribute(node, name, QC_ATTRIBUTE_INT);

  return attribute ? *(const gint64 *)attribute->data : fallback;
}

float
qc_node_get_float(const QcNode *node, const char *name, float fallback)
{
  const QcAttribute *attribute = qc_node_get_attribute(node, name, QC_ATTRIBUTE_FLOAT);

  return attribute ? *(const float *)attribute->data : fallback;
}

const char *
qc_node_get_string(const QcNode *node, const char *name, const char *fallback)
{
  const QcAttribute *attribute = qc_node_get_attribute(node, name, QC_ATTRIBUTE_STRING);

  return attribute ? attribute->data : fallback;
}

const gint64 *
qc_node_get_ints(const QcNode *node, const char *name, gsize *count)
{
  const QcAttribute *attribute = qc_node_get_attribute(node, name, QC_ATTRIBUTE_INTS);

  *count = attribute ? attribute->count : 0;
  return attribute ? attribute->data : NULL;
}
