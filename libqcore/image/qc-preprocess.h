#pragma once

#include "base/qc-tensor-info.h"

G_BEGIN_DECLS

/* How pixels become a model's input. Each setting is set or unset; a complete description, as a
 * model stores it, has them all. Not changed once it is shared. */
#define QC_TYPE_PREPROCESS (qc_preprocess_get_type())
typedef struct _QcPreprocess QcPreprocess;

QC_API GType qc_preprocess_get_type(void);
QC_API QcPreprocess *qc_preprocess_new(void);
QC_API QcPreprocess *qc_preprocess_ref(QcPreprocess *self);
QC_API void qc_preprocess_unref(QcPreprocess *self);

/* `key` and `value` are the name and text of a property of qpreprocess, "preset" among them. */
QC_API gboolean qc_preprocess_set(QcPreprocess *self, const char *key, const char *value,
                                  GError **error);
QC_API char *qc_preprocess_get(const QcPreprocess *self, const char *key);
QC_API QcPreprocess *qc_preprocess_copy(const QcPreprocess *self);

/* One line of key=value words, the same in every locale; equal settings give equal text. */
QC_API char *qc_preprocess_to_string(const QcPreprocess *self);
QC_API QcPreprocess *qc_preprocess_parse(const char *text, GError **error);
QC_API gboolean qc_preprocess_equal(const QcPreprocess *a, const QcPreprocess *b);

/* The complete description for a model's input. `stored`, `input` and `used_default` may be NULL.
 */
QC_API QcPreprocess *qc_preprocess_resolve(const QcPreprocess *self, const QcPreprocess *stored,
                                           const QcTensorInfo *input, gboolean *used_default,
                                           GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcPreprocess, qc_preprocess_unref)

G_END_DECLS
