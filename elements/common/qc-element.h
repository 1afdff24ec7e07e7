/* What all of qcore's elements do alike, whatever their base class: properties and messages. */
#pragma once

#include "base/qc-error.h"
#include "qcore-gst.h"

#define QC_PARAM_FLAGS (G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY)
#define QC_PARAM_PLAYING (G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_PLAYING)
#define QC_MAX_THREADS 1024

GST_DEBUG_CATEGORY_EXTERN(qc_debug);
#define GST_CAT_DEFAULT qc_debug
void qc_debug_init(void);

void qc_element_class_describe(gpointer klass, const char *title, const char *category,
                               const char *description);
void qc_element_class_add_pad(gpointer klass, GstPadDirection direction, const char *caps);

/* Installs a property that the element merely keeps. g_object_get() reads it on any thread. */
void qc_element_class_add_property(gpointer klass, GParamSpec *pspec);
void qc_element_class_add_properties(gpointer klass, GPtrArray *pspecs); /* takes the array */
void qc_element_class_add_string(gpointer klass, const char *name, const char *nick,
                                 const char *blurb);

/* Says that a property which the class has may be set in any state. */
void qc_element_class_allow_playing(gpointer klass, const char *property);

/* Whether anyone has given the property a value; NULL takes a string's value back. */
gboolean qc_element_is_set(gpointer element, const char *property);

/* A string property that must be set. */
char *qc_element_require(gpointer element, const char *property, GError **error);

void qc_element_post_error(gpointer element, const GError *error);
void qc_element_post_warning(gpointer element, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* An element message, with fields as for gst_structure_new(). Strings must be UTF-8. */
void qc_element_post(gpointer element, const char *name, const char *field,
                     ...) G_GNUC_NULL_TERMINATED;

/* Runs a READY-to-PAUSED `start` and its matching `stop` around `parent`'s state change. The stock
 * base classes have such methods too, but add an error of their own when one fails. */
typedef gboolean (*QcStartFunc)(GstElement *element, GError **error);
typedef void (*QcStopFunc)(GstElement *element);
GstStateChangeReturn qc_element_change_state(GstElement *element, GstStateChange transition,
                                             GstElementClass *parent, QcStartFunc start,
                                             QcStopFunc stop);

/* Writes and reads a pointer to a GObject that a query may reach from another thread. The first
 * takes `object`; the second returns a reference, or NULL. */
void qc_element_publish(gpointer element, gpointer location, gpointer object);
gpointer qc_element_acquire(gpointer element, gconstpointer location);
