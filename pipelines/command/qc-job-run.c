/* Running a job: its messages, its progress, and interrupts. */
#include "qc-job.h"

#include <glib-unix.h>
#include <stdatomic.h>
#include <stdio.h>

#include "qc-progress.h"

#define PROGRESS_INTERVAL_MS 100
#define OPENING_LIMIT_S 10

typedef struct Run Run;

typedef struct {
  Run *run;
  int number;
  guint source;
} Signal;

struct Run {
  QcJob *job;
  GMainLoop *loop;
  QcProgress progress;
  gboolean live;
  gboolean finished;
  char *missing_decoder;
  /* Streaming threads write these. */
  atomic_bool abandoned;
  _Atomic guint64 samples;
  _Atomic GstClockTime position;
};

/* Keeps the first cause. Takes `error`. */
static void
fail(Run *run, GError *error)
{
  run->abandoned = TRUE;
  if (run->job->error)
    g_error_free(error);
  else
    run->job->error = error;
  g_main_loop_quit(run->loop);
}

/* Stock elements do not say which file they failed on. */
static GError *
explain_video_error(const Run *run, const GError *cause)
{
  const char *video = run->job->video;

  if (run->missing_decoder)
    return g_error_new(cause->domain, cause->code,
                       "%s: cannot be read as video: GStreamer has no %s", video,
                       run->missing_decoder);
  if (g_error_matches(cause, GST_CORE_ERROR, GST_CORE_ERROR_MISSING_PLUGIN))
    return g_error_new(cause->domain, cause->code, "%s: has no video track that GStreamer can read",
                       video);
  if (g_error_matches(cause, GST_STREAM_ERROR, GST_STREAM_ERROR_TYPE_NOT_FOUND))
    return g_error_new(cause->domain, cause->code,
                       "%s: is not an image, a list, a .npy file or a video", video);
  return g_error_new(cause->domain, cause->code, "%s: cannot be read as video: %s", video,
                     cause->message);
}

static void
take_error(Run *run, GstMessage *message)
{
  g_autoptr(GError) error = NULL;

  gst_message_parse_error(message, &error, NULL);
  gboolean ours = error->domain == QC_ERROR || error->domain == G_FILE_ERROR;
  fail(run, run->job->video && !ours ? explain_video_error(run, error) : g_steal_pointer(&error));
}

static void
take_warning(Run *run, GstMessage *message)
{
  g_autoptr(GError) warning = NULL;

  gst_message_parse_warning(message, &warning, NULL);
  /* A missing decoder is either for a track that is not read, or ends in an error. */
  if (run->job->error ||
      g_error_matches(warning, GST_STREAM_ERROR, GST_STREAM_ERROR_CODEC_NOT_FOUND))
    return;
  qc_progress_hide(&run->progress);
  if (GST_MESSAGE_SRC(message) != GST_OBJECT(run->job->summarised))
    qc_print_problem("warning", warning->message);
  g_ptr_array_add(run->job->warnings, g_utf8_make_valid(warning->message, -1));
}

static void
keep_text(char **kept, const GstStructure *fields, const char *name)
{
  if (!*kept)
    *kept = g_strdup(gst_structure_get_string(fields, name));
}

static void
take_news(Run *run, const GstStructure *fields)
{
  QcJob *job = run->job;

  if (gst_structure_has_name(fields, "qcore-skipped")) {
    job->skipped++;
  } else if (gst_structure_has_name(fields, "qcore-dataset")) {
    if (job->if_unlabelled && g_value_get_uint(gst_structure_get_value(fields, "labelled")) == 0)
      fail(run, g_error_copy(job->if_unlabelled));
  } else if (gst_structure_has_name(fields, "qcore-preprocess")) {
    keep_text(&job->preprocess, fields, "settings");
    gst_structure_get_boolean(fields, "default", &job->default_preprocess);
  } else if (gst_structure_has_name(fields, "qcore-device")) {
    keep_text(&job->device, fields, "device");
  } else if (gst_structure_has_name(fields, "qcore-written")) {
    const GValue *model = gst_structure_get_value(fields, "model");
    g_ptr_array_add(job->written, g_strdup(gst_structure_get_string(fields, "location")));
    g_set_object(&job->written_model, model ? g_value_get_object(model) : NULL);
  } else if (gst_structure_has_name(fields, "missing-plugin")) {
    keep_text(&run->missing_decoder, fields, "name");
  }
}

static gboolean
on_message(GstBus *bus, GstMessage *message, gpointer data)
{
  Run *run = data;

  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR)
    take_error(run, message);
  else if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_WARNING)
    take_warning(run, message);
  else if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ELEMENT)
    take_news(run, gst_message_get_structure(message));
  else if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_EOS)
    g_main_loop_quit(run->loop);
  return G_SOURCE_CONTINUE;
}

/* A stock element follows its error with a plain EOS, which would pass for a complete run. */
static GstBusSyncReply
on_message_at_once(GstBus *bus, GstMessage *message, gpointer data)
{
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR)
    ((Run *)data)->abandoned = TRUE;
  return GST_BUS_PASS;
}

static GstPadProbeReturn
guard_sink(GstPad *pad, GstPadProbeInfo *info, gpointer data)
{
  gboolean buffer = (info->type & GST_PAD_PROBE_TYPE_BUFFER) != 0;
  gboolean end = !buffer && GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info)) == GST_EVENT_EOS;

  if (end)
    qc_gst_sink_prepare_eos(GST_PAD_PARENT(pad));
  if (!(buffer || end) || !((Run *)data)->abandoned)
    return GST_PAD_PROBE_OK;
  gst_mini_object_unref(info->data);
  return GST_PAD_PROBE_HANDLED;
}

static void
add_guard(const GValue *sink, gpointer run)
{
  g_autoptr(GstPad) pad = gst_element_get_static_pad(g_value_get_object(sink), "sink");

  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                    guard_sink, run, NULL);
}

static GstPadProbeReturn
count_sample(GstPad *pad, GstPadProbeInfo *info, gpointer data)
{
  Run *run = data;

  run->samples++;
  run->position = GST_BUFFER_PTS(GST_PAD_PROBE_INFO_BUFFER(info));
  return GST_PAD_PROBE_OK;
}

static gboolean
show_progress(gpointer data)
{
  Run *run = data;
  const QcJob *job = run->job;
  guint64 done = run->samples + job->skipped;
  GstClockTime position = job->video ? run->position : done;
  gint64 length = 0;

  gboolean known = gst_element_query_duration(
                       job->source, job->video ? GST_FORMAT_TIME : GST_FORMAT_DEFAULT, &length) &&
                   length > 0 && GST_CLOCK_TIME_IS_VALID(position);
  qc_progress_show(&run->progress, done, known && !job->video ? length : 0,
                   known ? (double)position / length : -1);
  return G_SOURCE_CONTINUE;
}

/* decodebin drops an error that a demuxer posts at once, and then waits for ever. */
static gboolean
check_file_opened(gpointer data)
{
  Run *run = data;
  GstElement *decoder = run->job->source;
  g_autofree char *uri = NULL;

  g_object_get(decoder, "uri", &uri, NULL);
  if (gst_uri_has_protocol(uri, "file") &&
      gst_element_get_state(decoder, NULL, NULL, 0) == GST_STATE_CHANGE_ASYNC)
    fail(run, g_error_new(QC_ERROR, QC_ERROR_INVALID_DATA,
                          "%s: cannot be read as video: no track was found in %d seconds",
                          run->job->video, OPENING_LIMIT_S));
  return G_SOURCE_CONTINUE;
}

/* A live stream has no other end than Ctrl-C. A second one abandons it. */
static gboolean
on_signal(gpointer data)
{
  Signal *signal = data;
  Run *run = signal->run;

  if (signal->number == SIGINT && run->live) {
    run->live = FALSE;
    gst_element_send_event(run->job->pipeline, gst_event_new_eos());
  } else {
    fail(run,
         g_error_new_literal(QC_SIGNAL_ERROR, signal->number, "interrupted; nothing was written"));
  }
  return G_SOURCE_CONTINUE;
}

static void
play(Run *run)
{
  QcJob *job = run->job;
  Signal signals[] = {{run, SIGINT, 0}, {run, SIGTERM, 0}, {run, SIGHUP, 0}};
  gboolean silent = !job->source || qc_options_get_flag(job->options, "quiet") ||
                    (job->prints_results && isatty(STDOUT_FILENO));
  guint timer = silent ? 0 : g_timeout_add(PROGRESS_INTERVAL_MS, show_progress, run);
  guint watchdog = job->video ? g_timeout_add_seconds(OPENING_LIMIT_S, check_file_opened, run) : 0;
  struct sigaction hangup;

  /* nohup has the last one ignored. */
  sigaction(SIGHUP, NULL, &hangup);
  guint n_signals = G_N_ELEMENTS(signals) - (hangup.sa_handler == SIG_IGN);
  for (guint i = 0; i < n_signals; i++)
    signals[i].source = g_unix_signal_add(signals[i].number, on_signal, &signals[i]);

  qc_progress_init(&run->progress);
  if (gst_element_set_state(job->pipeline, GST_STATE_PLAYING) != GST_STATE_CHANGE_FAILURE) {
    g_main_loop_run(run->loop);
    run->finished = TRUE;
  }
  qc_progress_hide(&run->progress);

  /* Temporary files go while signals are still caught. */
  gst_element_set_state(job->pipeline, GST_STATE_READY);
  g_clear_handle_id(&timer, g_source_remove);
  g_clear_handle_id(&watchdog, g_source_remove);
  for (guint i = 0; i < n_signals; i++)
    g_source_remove(signals[i].source);
}

static void
execute(QcJob *self)
{
  g_autoptr(GMainLoop) loop = g_main_loop_new(NULL, FALSE);
  g_autoptr(GstBus) bus = gst_element_get_bus(self->pipeline);
  g_autoptr(GstIterator) sinks = gst_bin_iterate_sinks(GST_BIN(self->pipeline));
  Run run = {.job = self, .loop = loop, .position = GST_CLOCK_TIME_NONE};

  gst_bus_set_sync_handler(bus, on_message_at_once, &run, NULL);
  gst_bus_add_watch(bus, on_message, &run);
  gst_iterator_foreach(sinks, add_guard, &run);
  if (self->sample_pad)
    gst_pad_add_probe(self->sample_pad, GST_PAD_PROBE_TYPE_BUFFER, count_sample, &run, NULL);

  GstStateChangeReturn paused = gst_element_set_state(self->pipeline, GST_STATE_PAUSED);
  run.live = paused == GST_STATE_CHANGE_NO_PREROLL;
  if (paused != GST_STATE_CHANGE_FAILURE)
    play(&run);

  /* Going to NULL would discard the messages that are left. */
  gst_bus_remove_watch(bus);
  for (GstMessage *message; (message = gst_bus_pop(bus)); gst_message_unref(message))
    on_message(bus, message, &run);
  gst_element_set_state(self->pipeline, GST_STATE_NULL);
  gst_bus_set_sync_handler(bus, NULL, NULL, NULL);

  if (!run.finished && !self->error)
    g_set_error(&self->error, QC_ERROR, QC_ERROR_FAILED, "the pipeline could not be started");
  if (self->source && run.samples == 0 && !self->error)
    g_set_error(&self->error, QC_ERROR, QC_ERROR_INVALID_DATA, "%s: gave no samples",
                (char *)self->options->data->pdata[0]);
  /* An interrupt that came too late to stop the writing has stopped nothing. */
  if (self->error && self->error->domain == QC_SIGNAL_ERROR && self->written->len > 0)
    g_clear_error(&self->error);
  self->samples = run.samples;
  g_free(run.missing_decoder);
}

static gboolean
check_options_used(QcJob *self, GError **error)
{
  g_autoptr(GPtrArray) names = qc_options_list_given(self->options, QC_OPTIONS_DATA);

  for (guint i = 0; i < names->len; i++)
    if (!g_hash_table_contains(self->used_options, names->pdata[i]))
      return qc_misuse(error, "--%s applies only to image files", (char *)names->pdata[i]);
  return TRUE;
}

/* qcore's own sources do this for themselves. */
static gboolean
protect_video(QcJob *self, GError **error)
{
  if (!self->video)
    return TRUE;

  g_autofree char *file = g_filename_from_uri(self->video, NULL, NULL);
  return qc_gst_pad_protect_inputs(self->sample_pad,
                                   (const char *[]){file ? file : self->video, NULL}, error);
}

gboolean
qc_job_run(QcJob *self, GError **error)
{
  gint64 started = g_get_monotonic_time();

  if (!self->error && check_options_used(self, &self->error) && protect_video(self, &self->error)) {
    if (qc_options_get_flag(self->options, "print-pipeline")) {
      puts(self->launch_line->str);
      return FALSE;
    }
    execute(self);
  }
  self->seconds = (double)(g_get_monotonic_time() - started) / G_USEC_PER_SEC;
  if (!self->error)
    return TRUE;
  g_propagate_error(error, g_steal_pointer(&self->error));
  return FALSE;
}
