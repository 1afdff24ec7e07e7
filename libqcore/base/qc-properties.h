/* Options. Each is declared once, as a GParamSpec on the library object that uses it. Elements
 * mirror that property; flags, key files and help are made from it. */
#pragma once

#include "base/qc-api.h"

/* A string option that takes one of `choices`, a static array that ends in NULL. Its blurb gains
 * the list, so that gst-inspect-1.0 shows it. A new option with a closed set is an enum instead. */
QC_PRIVATE_API GParamSpec *qc_param_spec_choice(const char *name, const char *nick,
                                                const char *blurb, const char *const *choices,
                                                const char *default_value, GParamFlags flags);

/* A whole number that is -1 while unset. Its range is shown, but GObject does not enforce it:
 * gst-launch-1.0 would carry on without the value, so the owner refuses it when it starts. */
GParamSpec *qc_param_spec_optional_int(const char *name, const char *nick, const char *blurb,
                                       int maximum, GParamFlags flags);

/* The values of a choice or an enum, with commas between them; NULL for another option. */
QC_PRIVATE_API char *qc_param_spec_list_choices(GParamSpec *spec);

/* Reads a boolean, number, enum or string as people type it, into an unset `value`. An error calls
 * the option `subject`, such as "--threads", and says what it takes. */
QC_PRIVATE_API gboolean qc_param_spec_parse(GParamSpec *spec, const char *subject, const char *text,
                                            GValue *value, GError **error);

/* Sets a property from a key and its text. An unknown key is an error that lists the known ones. */
QC_PRIVATE_API gboolean qc_object_set_text(GObject *object, const char *key, const char *text,
                                           GError **error);

/* Copies of the writable properties of `type`, with `flags` added, for another class to install. */
QC_PRIVATE_API GPtrArray *qc_type_copy_properties(GType type, GParamFlags flags);

/* Installs those copies, all under `id`. The class passes them on by name to an object of `type`.
 */
QC_PRIVATE_API void qc_class_mirror_properties(GObjectClass *klass, guint id, GType type,
                                               GParamFlags flags);

/* Installs `spec`, kept in the field at `offset`: a char *, a double, a guint, or an int for a
 * boolean, an enum or an int. */
QC_PRIVATE_API void qc_install_field(GObjectClass *klass, GParamSpec *spec, gsize offset);
QC_PRIVATE_API void qc_set_field(gpointer fields, guint id, const GValue *value);
QC_PRIVATE_API void qc_get_field(gconstpointer fields, guint id, GValue *value);
/* Has the class keep its properties in fields of the instance itself. */
QC_PRIVATE_API void qc_class_use_fields(GObjectClass *klass);

#define QC_FIELD_FLAGS (G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS)
