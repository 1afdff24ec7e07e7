#include "qc-gst-query.h"

#include "base/qc-error.h"

#include <glib/gstdio.h>

#define INPUTS_QUERY "qcore-inputs"
#define CONSUMERS_QUERY "qcore-consumers"
#define NEEDS_QUERY "qcore-needs"
#define PREPROCESS_EVENT "qcore-preprocess"
#define FAILED_EVENT "qcore-failed"

static gboolean
query_has_name(GstQuery *query, const char *name)
{
  const GstStructure *fields = gst_query_get_structure(query);

  return fields && gst_structure_has_name(fields, name);
}

static const GValue *
query_field(GstQuery *query, const char *field)
{
  return gst_structure_get_value(gst_query_get_structure(query), field);
}

static void
refuse(GstQuery *query, const GError *cause)
{
  if (!query_field(query, "refusal"))
    gst_structure_set(gst_query_writable_structure(query), "refusal", G_TYPE_ERROR, cause, NULL);
}

static gboolean
check_accepted(GstQuery *query, GError **error)
{
  const GValue *refusal = query_field(query, "refusal");

  if (refusal)
    g_propagate_error(error, g_value_dup_boxed(refusal));
  return refusal == NULL;
}

/**
 * qc_gst_query_new_consumers:
 *
 * Returns: (transfer full): a downstream query for the models that a tensor stream feeds
 */
GstQuery *
qc_gst_query_new_consumers(void)
{
  g_autoptr(GPtrArray) models = g_ptr_array_new_with_free_func(g_object_unref);

  return gst_query_new_custom(GST_QUERY_CUSTOM, gst_structure_new(CONSUMERS_QUERY, "models",
                                                                  G_TYPE_PTR_ARRAY, models, NULL));
}

/**
 * qc_gst_query_is_consumers:
 * @query: any query
 *
 * Returns: whether it comes from qc_gst_query_new_consumers()
 */
gboolean
qc_gst_query_is_consumers(GstQuery *query)
{
  return query_has_name(query, CONSUMERS_QUERY);
}

/**
 * qc_gst_query_add_consumer:
 * @query: a consumers query
 * @model: a model that takes the stream
 */
void
qc_gst_query_add_consumer(GstQuery *query, QcModel *model)
{
  g_return_if_fail(qc_gst_query_is_consumers(query) && QC_IS_MODEL(model));

  g_ptr_array_add(qc_gst_query_get_consumers(query), g_object_ref(model));
}

/**
 * qc_gst_query_get_consumers:
 * @query: a consumers query
 *
 * Returns: (transfer none) (element-type QcModel): the answers so far
 */
GPtrArray *
qc_gst_query_get_consumers(GstQuery *query)
{
  g_return_val_if_fail(qc_gst_query_is_consumers(query), NULL);

  return g_value_get_boxed(query_field(query, "models"));
}

/**
 * qc_gst_query_new_needs:
 * @model: the model that is about to be calibrated or sent
 *
 * Returns: (transfer full): a downstream query for what calibration must record, which also lets a
 *   consumer refuse @model before any work is done
 */
GstQuery *
qc_gst_query_new_needs(QcModel *model)
{
  g_return_val_if_fail(QC_IS_MODEL(model), NULL);

  return gst_query_new_custom(GST_QUERY_CUSTOM,
                              gst_structure_new(NEEDS_QUERY, "model", QC_TYPE_MODEL, model, "needs",
                                                G_TYPE_UINT, QC_NEEDS_USUAL, NULL));
}

/**
 * qc_gst_query_parse_needs:
 * @query: any query
 *
 * Returns: (transfer none) (nullable): the model of a needs query; %NULL for any other query
 */
QcModel *
qc_gst_query_parse_needs(GstQuery *query)
{
  return query_has_name(query, NEEDS_QUERY) ? g_value_get_object(query_field(query, "model"))
                                            : NULL;
}

/**
 * qc_gst_query_add_needs:
 * @query: a needs query
 * @needs: what this consumer needs
 */
void
qc_gst_query_add_needs(GstQuery *query, QcNeeds needs)
{
  g_return_if_fail(query_has_name(query, NEEDS_QUERY));

  guint all = needs | g_value_get_uint(query_field(query, "needs"));
  gst_structure_set(gst_query_writable_structure(query), "needs", G_TYPE_UINT, all, NULL);
}

/**
 * qc_gst_query_refuse_model:
 * @query: a needs query
 * @cause: why this consumer would fail on the model; the first such cause is kept
 */
void
qc_gst_query_refuse_model(GstQuery *query, const GError *cause)
{
  g_return_if_fail(query_has_name(query, NEEDS_QUERY));

  refuse(query, cause);
}

/**
 * qc_gst_query_get_needs:
 * @query: a needs query
 * @needs: (out) (optional): what the consumers need, together
 * @error: set when one of them refused the model
 *
 * Returns: whether all accept the model
 */
gboolean
qc_gst_query_get_needs(GstQuery *query, QcNeeds *needs, GError **error)
{
  g_return_val_if_fail(query_has_name(query, NEEDS_QUERY), FALSE);

  if (needs)
    *needs = g_value_get_uint(query_field(query, "needs"));
  return check_accepted(query, error);
}

/**
 * qc_gst_pad_protect_inputs:
 * @src_pad: a source pad
 * @paths: (array zero-terminated=1) (element-type filename): the files that its element reads
 * @error: set when a sink downstream would replace one of them, under any name
 *
 * Returns: whether they are safe
 */
gboolean
qc_gst_pad_protect_inputs(GstPad *src_pad, const char *const *paths, GError **error)
{
  g_autoptr(GstQuery) query = gst_query_new_custom(
      GST_QUERY_CUSTOM, gst_structure_new(INPUTS_QUERY, "paths", G_TYPE_STRV, paths, NULL));

  gst_pad_peer_query(src_pad, query);
  return check_accepted(query, error);
}

/**
 * qc_gst_query_is_inputs:
 * @query: any query
 *
 * Returns: whether it comes from qc_gst_pad_protect_inputs()
 */
gboolean
qc_gst_query_is_inputs(GstQuery *query)
{
  return query_has_name(query, INPUTS_QUERY);
}

/**
 * qc_gst_query_declare_output:
 * @query: an inputs query
 * @path: (type filename): a file that the answering sink will write
 */
void
qc_gst_query_declare_output(GstQuery *query, const char *path)
{
  g_return_if_fail(qc_gst_query_is_inputs(query));

  GStatBuf output, input;
  if (g_stat(path, &output) != 0)
    return;
  for (char **paths = g_value_get_boxed(query_field(query, "paths")); *paths; paths++)
    if (g_stat(*paths, &input) == 0 && input.st_dev == output.st_dev &&
        input.st_ino == output.st_ino) {
      g_autoptr(GError) cause = g_error_new(QC_ERROR, QC_ERROR_MISMATCH,
                                            "%s: is also an input; choose another output", path);
      refuse(query, cause);
      return;
    }
}

/**
 * qc_gst_event_new_preprocess:
 * @preprocess: a complete description
 *
 * Returns: (transfer full): a sticky event that says how the tensors after it were made
 */
GstEvent *
qc_gst_event_new_preprocess(const QcPreprocess *preprocess)
{
  g_autofree char *text = qc_preprocess_to_string(preprocess);

  return gst_event_new_custom(
      GST_EVENT_CUSTOM_DOWNSTREAM_STICKY,
      gst_structure_new(PREPROCESS_EVENT, "settings", G_TYPE_STRING, text, NULL));
}

/**
 * qc_gst_event_parse_preprocess:
 * @event: any event
 *
 * Returns: (transfer full) (nullable): what a preprocessing event says; %NULL for any other event
 */
QcPreprocess *
qc_gst_event_parse_preprocess(GstEvent *event)
{
  if (!gst_event_has_name(event, PREPROCESS_EVENT))
    return NULL;

  const char *text = gst_structure_get_string(gst_event_get_structure(event), "settings");
  return text ? qc_preprocess_parse(text, NULL) : NULL;
}

/**
 * qc_gst_event_new_failed:
 *
 * Send this ahead of the EOS of a stream that was cut short, after posting the error. Elements
 * downstream then write nothing, and post no error of their own.
 *
 * Returns: (transfer full): a serialized downstream event
 */
GstEvent *
qc_gst_event_new_failed(void)
{
  return gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM, gst_structure_new_empty(FAILED_EVENT));
}

/**
 * qc_gst_event_is_failed:
 * @event: any event
 *
 * Returns: whether it comes from qc_gst_event_new_failed()
 */
gboolean
qc_gst_event_is_failed(GstEvent *event)
{
  return gst_event_has_name(event, FAILED_EVENT);
}
