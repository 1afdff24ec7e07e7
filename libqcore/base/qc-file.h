/* Whole-file input and all-or-nothing output. Every error names the file. */
#pragma once

#include "base/qc-api.h"

G_BEGIN_DECLS

/* Without a `limit` in bytes, those of qc-limits.h hold. */
QC_API GBytes *qc_file_read(const char *path, GError **error);
QC_API GBytes *qc_file_read_up_to(const char *path, gsize limit, GError **error);
/* UTF-8 text, without its byte order mark. A CR that ends a line by itself becomes LF. */
QC_API char *qc_file_read_text(const char *path, GError **error);
QC_API char *qc_file_read_text_up_to(const char *path, gsize limit, GError **error);

/* The path of a file that a model names, or NULL if that leads out of the model's folder. Where the
 * model is a link, as in a download cache, the folder of the link's target counts too. */
QC_API char *qc_file_find_beside(const char *model_path, const char *name);

QC_API gboolean qc_file_write(const char *path, gconstpointer data, gsize size, GError **error);

/* Fails where qc_file_write() would, so that a long job can be refused before it starts. */
QC_API gboolean qc_file_check_writable(const char *path, GError **error);

/* Whether two paths lead to one file, or will once it is written. */
QC_API gboolean qc_file_is_same(const char *a, const char *b);

/* A file written in pieces. It appears on commit; freeing it before that leaves no trace. Where the
 * path is a link, the link stays and its target is replaced. */
typedef struct _QcOutput QcOutput;

QC_API QcOutput *qc_output_open(const char *path, GError **error);
QC_API gboolean qc_output_append(QcOutput *self, gconstpointer data, gsize size, GError **error);
QC_API gboolean qc_output_overwrite(QcOutput *self, goffset offset, gconstpointer data, gsize size,
                                    GError **error);
QC_API gboolean qc_output_commit(QcOutput *self, GError **error);
QC_API void qc_output_free(QcOutput *self);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcOutput, qc_output_free)

G_END_DECLS
