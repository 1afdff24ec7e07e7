/* A pipeline that a command builds, and then runs or prints.
 *
 * Building stops at the first mistake, which qc_job_run() reports; until then the functions that
 * return an element return NULL. */
#pragma once

#include "qc-console.h"
#include "qc-options.h"
#include "qcore-gst.h"

typedef struct {
  const QcOptions *options;
  GstElement *pipeline;
  GstElement *tail; /* where the next element is linked */
  GString *launch_line;
  char *unprintable; /* a value that the launch line cannot carry */
  GHashTable *used_options;
  GError *error;

  /* For progress: where samples come from, and a pad that each passes on its way to a model. */
  GstElement *source;
  GstPad *sample_pad;
  const char *video; /* DATA, if it is a video */
  gboolean reads_images;
  GstElement *pictures;    /* with --draw, a tee of the decoded images */
  gboolean prints_results; /* so that a bar on the same terminal would be in the way */
  GstElement *summarised;  /* whose warnings the command prints itself */

  /* What the run found. */
  guint64 samples, skipped;
  GArray *frames; /* if the caller makes it, gains the guint64 index of each sample */
  gboolean default_preprocess;
  char *preprocess;
  char *device;
  GPtrArray *warnings;
  GPtrArray *written; /* paths */
  QcModel *written_model;
  GObject *outcome; /* the QcCheck, QcEvaluator or QcReport that an element posted */
  double seconds;
} QcJob;

/* Only stock elements other than the core ones need `all_plugins`. The first call decides. */
void qc_start_gstreamer(gboolean all_plugins);

/* Fails, naming `video`, where no decoder can be loaded. */
gboolean qc_check_video_support(const char *video, GError **error);

/* qoverlay is a plugin of its own, beside the one that the command links. */
gboolean qc_load_overlay_plugin(GError **error);

QcJob *qc_job_new(const QcOptions *options, gboolean all_plugins);
void qc_job_free(QcJob *self);

/* Starts a job whose tail gives the samples of DATA. Images are prepared for `model`, or if that is
 * NULL, for the models that are added later. */
QcJob *qc_job_new_for_data(const QcOptions *options, QcModel *model, GError **error);

/* Adds an element. `words` are its factory, names and texts of properties, and NULL. With
 * `takes_options`, the options that have the names of its properties are set too, and win. */
GstElement *qc_job_add_element(QcJob *self, gboolean takes_options, const char *const *words);
#define qc_job_add(self, ...) qc_job_add_element(self, TRUE, (const char *[]){__VA_ARGS__, NULL})
#define qc_job_add_stock(self, ...) \
  qc_job_add_element(self, FALSE, (const char *[]){__VA_ARGS__, NULL})

/* Adds an element that reads a model from `path_property`, and hands it the loaded `model`. */
GstElement *qc_job_add_with_model(QcJob *self, const char *factory, const char *path_property,
                                  QcModel *model);

/* Makes the next element a new branch of `tee`. */
void qc_job_branch(QcJob *self, GstElement *tee);

/* Ends a branch with `handle`, which is called on a streaming thread for each buffer. */
typedef gboolean (*QcResultFunc)(GstBuffer *buffer, GPtrArray *tensors, gpointer data,
                                 GError **error);
void qc_job_add_handler(QcJob *self, QcResultFunc handle, gpointer data);

/* Runs the pipeline to its end. With --print-pipeline, prints it, and is FALSE with no error. An
 * interrupt gives an error in the domain QC_SIGNAL_ERROR, whose code is the signal. */
gboolean qc_job_run(QcJob *self, GError **error);

#define QC_SIGNAL_ERROR (g_quark_from_static_string("qcore-signal"))

/* Adds the members that every pipeline's JSON result has to the open object. */
void qc_job_describe(const QcJob *self, JsonBuilder *json);

/* The lines of a summary on the samples, given their number, and on their preprocessing. */
void qc_job_print_samples(const QcJob *self, guint64 used);
void qc_job_print_preprocess(const QcJob *self);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcJob, qc_job_free)
