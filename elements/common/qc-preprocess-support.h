/* The preprocessing properties, and how they are completed from models. */
#pragma once

#include "common/qc-element.h"
#include "image/qc-preprocess-options.h"

/* The settings that the element's mirrored properties give; perhaps none. */
QcPreprocess *qc_element_read_preprocess(gpointer element, QcPreprocessOptions *options,
                                         GError **error);
gboolean qc_preprocess_is_empty(const QcPreprocess *settings);

/* The message that says which preprocessing the element has settled on. */
void qc_element_post_preprocess(gpointer element, const QcPreprocess *description,
                                gboolean used_default);

/* The one description that suits all of `models`, of which there may be none. `used_default` may
 * be NULL. */
QcPreprocess *qc_preprocess_resolve_for(const QcPreprocess *settings, QcModel *const *models,
                                        guint n_models, gboolean *used_default, GError **error);

/* How the tensors that reach `sink_pad` were made from images, or NULL. */
QcPreprocess *qc_pad_dup_preprocess(GstPad *sink_pad);

/* Warns if that is not what `model` stores. */
void qc_element_compare_preprocess(gpointer element, GstPad *sink_pad, QcModel *model);
