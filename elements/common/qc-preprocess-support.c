#include "common/qc-preprocess-support.h"

QcPreprocess *
qc_element_read_preprocess(gpointer element, QcPreprocessOptions *options, GError **error)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(GST_OBJECT_GET_LOCK(element));

  return qc_preprocess_options_get_settings(options, error);
}

gboolean
qc_preprocess_is_empty(const QcPreprocess *settings)
{
  g_autoptr(QcPreprocess) empty = qc_preprocess_new();

  return qc_preprocess_equal(settings, empty);
}

void
qc_element_post_preprocess(gpointer element, const QcPreprocess *description, gboolean used_default)
{
  g_autofree char *text = qc_preprocess_to_string(description);

  qc_element_post(element, "qcore-preprocess", "settings", G_TYPE_STRING, text, "default",
                  G_TYPE_BOOLEAN, used_default, NULL);
}

static QcPreprocess *
resolve_for_one(const QcPreprocess *settings, const QcPreprocess *stored, QcModel *model,
                gboolean *used_default, GError **error)
{
  QcPreprocess *description = NULL;

  if (qc_model_get_n_inputs(model) == 1)
    description =
        qc_preprocess_resolve(settings, stored, qc_model_get_input(model, 0), used_default, error);
  else
    g_set_error(error, QC_ERROR, QC_ERROR_MISMATCH,
                "has %u inputs, and images feed only one; give one .npy file for each",
                qc_model_get_n_inputs(model));
  if (!description)
    g_prefix_error(error, "%s: ", qc_model_get_name(model));
  return description;
}

static gboolean
check_agreement(const QcPreprocess *settings, const QcPreprocess *chosen, QcModel *leader,
                QcModel *model, GError **error)
{
  const QcPreprocess *stored = qc_model_get_preprocess(model);
  g_autoptr(QcPreprocess) wanted =
      resolve_for_one(settings, stored ? stored : chosen, model, NULL, error);

  if (!wanted || qc_preprocess_equal(wanted, chosen))
    return wanted != NULL;
  g_autofree char *first = qc_preprocess_to_string(chosen);
  g_autofree char *second = qc_preprocess_to_string(wanted);
  return qc_fail(error, QC_ERROR_MISMATCH,
                 "%s takes images as '%s', but %s as '%s'; give each a qpreprocess of its own",
                 qc_model_get_name(leader), first, qc_model_get_name(model), second);
}

QcPreprocess *
qc_preprocess_resolve_for(const QcPreprocess *settings, QcModel *const *models, guint n_models,
                          gboolean *used_default, GError **error)
{
  if (n_models == 0)
    return qc_preprocess_resolve(settings, NULL, NULL, used_default, error);

  /* A model that stores no preprocessing follows one that does. */
  QcModel *leader = models[0];
  for (guint i = 1; i < n_models && !qc_model_get_preprocess(leader); i++)
    if (qc_model_get_preprocess(models[i]))
      leader = models[i];

  g_autoptr(QcPreprocess) chosen =
      resolve_for_one(settings, qc_model_get_preprocess(leader), leader, used_default, error);
  for (guint i = 0; chosen && i < n_models; i++)
    if (models[i] != leader && !check_agreement(settings, chosen, leader, models[i], error))
      return NULL;
  return g_steal_pointer(&chosen);
}

QcPreprocess *
qc_pad_dup_preprocess(GstPad *sink_pad)
{
  for (guint i = 0;; i++) {
    g_autoptr(GstEvent) event =
        gst_pad_get_sticky_event(sink_pad, GST_EVENT_CUSTOM_DOWNSTREAM_STICKY, i);
    QcPreprocess *preprocess = event ? qc_gst_event_parse_preprocess(event) : NULL;

    if (preprocess || !event)
      return preprocess;
  }
}

void
qc_element_compare_preprocess(gpointer element, GstPad *sink_pad, QcModel *model)
{
  const QcPreprocess *stored = qc_model_get_preprocess(model);
  g_autoptr(QcPreprocess) used = qc_pad_dup_preprocess(sink_pad);

  if (!stored || !used || qc_preprocess_equal(stored, used))
    return;
  g_autofree char *wanted = qc_preprocess_to_string(stored), *got = qc_preprocess_to_string(used);
  qc_element_post_warning(element, "%s stores the preprocessing '%s', but gets '%s'",
                          qc_model_get_name(model), wanted, got);
}
