#include "model/qc-model-metadata.h"

#include "model/qc-model-private.h"

/**
 * qc_model_get_metadata:
 * @self: a model
 * @key: a key of its file's metadata, such as "task" in an export from Ultralytics
 *
 * Returns: (nullable): the value
 */
const char *
qc_model_get_metadata(QcModel *self, const char *key)
{
  g_return_val_if_fail(QC_IS_MODEL(self) && key != NULL, NULL);

  return g_hash_table_lookup(self->graph->metadata, key);
}

/**
 * qc_model_with_metadata:
 * @self: a model
 * @key: a key
 * @value: (nullable): its value, or %NULL to remove it
 *
 * Returns: (transfer full): a model that has it, as will those that are made from that one
 */
QcModel *
qc_model_with_metadata(QcModel *self, const char *key, const char *value)
{
  g_return_val_if_fail(QC_IS_MODEL(self) && key != NULL, NULL);

  QcModel *model = qc_model_derive(self);
  qc_graph_unref(model->graph);
  model->graph = qc_graph_copy(self->graph);
  if (value)
    g_hash_table_insert(model->graph->metadata, g_strdup(key), g_strdup(value));
  else
    g_hash_table_remove(model->graph->metadata, key);
  return model;
}
