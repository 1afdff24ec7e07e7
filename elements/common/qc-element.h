/* What all of qcore's elements do alike, whatever their base class: properties and messages. */
#pragma once

#include "base/qc-error.h"
#include "base/qc-properties.h"
#include "qcore-gst.h"

#define QC_PARAM_READY (QC_FIELD_FLAGS | G_PARAM_CONSTRUCT | GST_PARAM_MUTABLE_READY)
#define QC_PARAM_PLAYING (QC_FIELD_FLAGS | G_PARAM_CONSTRUCT | GST_PARAM_MUTABLE_PLAYING)
#define QC_MAX_THREADS 1024

/* The category "qcore", for the shared code. Each element has one of its own name too. */
GST_DEBUG_CATEGORY_EXTERN(qc_debug);

void qc_element_class_describe(gpointer klass, const char *title, const char *category,
                               const char *description);
void qc_element_class_add_pad(gpointer klass, GstPadDirection direction, const char *caps);

/* Installs a property that lives in the instance's field at `offset`, under the object's lock. It
 * can be set at any time, so a string that is needed after the start must be copied. */
void qc_element_class_add_field(gpointer klass, gsize offset, GParamSpec *pspec);
void qc_element_class_add_string(gpointer klass, gsize offset, const char *name, const char *nick,
                                 const char *blurb);
/* Installs the properties of `type`, which live in the object that the field at `offset` holds. */
void qc_element_class_mirror(gpointer klass, gsize offset, GType type);

/* The set_property() of those, and what finalize() must do for them. */
void qc_element_set_field(GObject *element, guint id, const GValue *value, GParamSpec *pspec);
void qc_element_clear_fields(GObject *element);

/* These take the object's lock. The last takes `object` too. */
char *qc_element_dup_string(gpointer element, char *const *field);
gpointer qc_element_dup_object(gpointer element, gconstpointer field);
void qc_element_take_object(gpointer element, gpointer field, gpointer object);

/* Fails if `value`, that of the named string property, is unset or empty. */
gboolean qc_element_require(gpointer element, const char *property, const char *value,
                            GError **error);

/* As GST_ELEMENT_ERROR() and GST_ELEMENT_WARNING(), but in the library's own error domains. */
#define qc_element_post_error(element, error) \
  qc_element_post_problem(element, GST_MESSAGE_ERROR, error, __FILE__, G_STRFUNC, __LINE__)
#define qc_element_post_warning(element, ...)                                            \
  G_STMT_START                                                                           \
  {                                                                                      \
    g_autoptr(GError) warning_ = g_error_new(QC_ERROR, QC_ERROR_FAILED, __VA_ARGS__);    \
    qc_element_post_problem(element, GST_MESSAGE_WARNING, warning_, __FILE__, G_STRFUNC, \
                            __LINE__);                                                   \
  }                                                                                      \
  G_STMT_END
void qc_element_post_problem(gpointer element, GstMessageType type, const GError *problem,
                             const char *file, const char *function, int line);

/* An element message, with fields as for gst_structure_new(). Strings must be UTF-8. */
void qc_element_post(gpointer element, const char *name, const char *field,
                     ...) G_GNUC_NULL_TERMINATED;

/* Starts an error's text with the name of the sample, if it has one. */
void qc_error_name_sample(GError **error, GstBuffer *sample);
