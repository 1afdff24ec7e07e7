/* Properties that are plain fields of a struct, listed once with their offsets. */
#pragma once

#include <glib-object.h>

/* Installs `spec`, kept at `offset`: a char * for a string, a double for a double, and an int for
 * anything else. */
void qc_install_field(GObjectClass *klass, GParamSpec *spec, gsize offset);
void qc_set_field(gpointer fields, guint id, const GValue *value);
void qc_get_field(gconstpointer fields, guint id, GValue *value);
/* Has the class keep its properties in fields of the instance itself. */
void qc_class_use_fields(GObjectClass *klass);

#define QC_FIELD_FLAGS (G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS)
