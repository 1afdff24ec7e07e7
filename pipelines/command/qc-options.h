/* The command line. An option that has the name of an element's property sets that property, and
 * takes its help, default and limits from it. */
#pragma once

#include "base/qc-error.h"

/* Which options a command takes, in the order of the help. */
typedef enum {
  QC_OPTIONS_OUTPUT = 1 << 0,
  QC_OPTIONS_FORMAT = 1 << 1,
  QC_OPTIONS_CALIBRATION = 1 << 2,
  QC_OPTIONS_RESULTS = 1 << 3,
  QC_OPTIONS_EVAL = 1 << 4,
  QC_OPTIONS_BENCH = 1 << 5,
  QC_OPTIONS_OPT = 1 << 6,
  QC_OPTIONS_PIPELINE = 1 << 7,
  QC_OPTIONS_COMMON = 1 << 8,
  QC_OPTIONS_QUANTIZER = 1 << 9,
  QC_OPTIONS_PREPROCESS = 1 << 10,
  QC_OPTIONS_DECODER = 1 << 11,
  QC_OPTIONS_DATA = 1 << 12,
  QC_OPTIONS_BACKEND = 1 << 13,
  QC_OPTIONS_BATCH = 1 << 14,
  QC_OPTIONS_ANALYSIS = 1 << 15,
  QC_OPTIONS_DUMPS = 1 << 16,
} QcOptionGroups;

typedef struct {
  QcOptionGroups group;
  const char *name;
  const char *argument; /* what the help calls its value; NULL for a flag */
  char letter;          /* its short form, or 0 */
  const char *element;  /* the element that declares it, where `spec` is NULL */
  GParamSpec *spec;
} QcOption;

typedef struct {
  QcOptionGroups groups;
  GArray *known;      /* the QcOption of those groups */
  GHashTable *values; /* text by name */
  const char *model;  /* the first argument */
  GPtrArray *data;    /* the other arguments, then NULL */
} QcOptions;

#define QC_DEFAULT_VIDEO_FRAMES "300"

/* The options of `groups`, in the order of the help. */
GArray *qc_option_table_new(QcOptionGroups groups);

/* For an element's option, this starts GStreamer, so a job must have been made first if there is
 * to be one. */
GParamSpec *qc_option_get_spec(const QcOption *self);

QcOptions *qc_options_new(QcOptionGroups groups);
void qc_options_free(QcOptions *self);

/* `argv` starts at the command's name, and must outlive `self`. */
gboolean qc_options_parse(QcOptions *self, int argc, char **argv, GError **error);
void qc_options_print_help(const QcOptions *self);

/* NULL if the option was not given. */
const char *qc_options_get(const QcOptions *self, const char *name);
gboolean qc_options_get_flag(const QcOptions *self, const char *name);

/* The option's default if it was not given. Only an element's option can fail here. */
gboolean qc_options_get_number(const QcOptions *self, const char *name, double *number,
                               GError **error);

/* The names of the options of `groups` that were given, in the order of the help. */
GPtrArray *qc_options_list_given(const QcOptions *self, QcOptionGroups groups);

/* Reads `text` for `spec` into an unset `value`, and returns it as gst-launch-1.0 spells it. */
char *qc_option_parse(GParamSpec *spec, const char *name, const char *text, GValue *value,
                      GError **error);

/* Wrong usage: sets an error that makes the command exit with 2, and is FALSE. */
#define qc_misuse(error, ...) qc_fail(error, QC_ERROR_INVALID_OPTION, __VA_ARGS__)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcOptions, qc_options_free)
