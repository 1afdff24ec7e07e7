/* Running a job: its messages, its progress, and interrupts. */
#include "qc-job.h"

#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "qc-process.h"
#include "qc-progress.h"

#define TICK (100 * GST_MSECOND)
#define OPENING_LIMIT_S 10

typedef struct {
  QcJob *job;
  QcProgress progress;
  gboolean ended;   /* by EOS or a failure */
  gboolean refused; /* a change of state failed */
  gboolean asked_to_end;
  char *missing_decoder;
  gboolean decoder_failed; /* it is installed, though reported as missing */
  /* Streaming threads write these. */
  atomic_bool abandoned;
  _Atomic guint64 samples;
  _Atomic GstClockTime position;
} Run;

/* Keeps the first cause. Takes `error`. */
static void
fail(Run *run, GError *error)
{
  run->abandoned = TRUE;
  if (run->job->error)
    g_error_free(error);
  else
    run->job->error = error;
  run->ended = TRUE;
}

/* Stock elements do not say which file they failed on. */
static GError *
explain_video_error(const Run *run, const GError *cause)
{
  const char *video = run->job->video;

  if (run->decoder_failed)
    return g_error_new(
        cause->domain, cause->code,
        "%s: its %s did not start: the file is damaged, or the system refused threads or memory",
        video, run->missing_decoder);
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
keep_outcome(QcJob *job, const GstStructure *fields, const char *name)
{
  g_set_object(&job->outcome, g_value_get_object(gst_structure_get_value(fields, name)));
}

static gboolean
has_decoder(const GValue *stream)
{
  if (!stream || !GST_VALUE_HOLDS_CAPS(stream))
    return FALSE;

  g_autolist(GstElementFactory) decoders =
      gst_element_factory_list_get_elements(GST_ELEMENT_FACTORY_TYPE_DECODER, GST_RANK_MARGINAL);
  g_autolist(GstElementFactory) able =
      gst_element_factory_list_filter(decoders, gst_value_get_caps(stream), GST_PAD_SINK, FALSE);
  return able != NULL;
}

static void
take_news(Run *run, const GstStructure *fields)
{
  QcJob *job = run->job;

  if (gst_structure_has_name(fields, "qcore-skipped")) {
    job->skipped++;
  } else if (gst_structure_has_name(fields, "qcore-check")) {
    keep_outcome(job, fields, "check");
  } else if (gst_structure_has_name(fields, "qcore-evaluation")) {
    keep_outcome(job, fields, "evaluator");
  } else if (gst_structure_has_name(fields, "qcore-analysis")) {
    keep_outcome(job, fields, "report");
  } else if (gst_structure_has_name(fields, "qcore-preprocess")) {
    keep_text(&job->preprocess, fields, "settings");
    gst_structure_get_boolean(fields, "default", &job->default_preprocess);
  } else if (gst_structure_has_name(fields, "qcore-progress")) {
    gst_structure_get_double(fields, "fraction", &run->progress.finished);
  } else if (gst_structure_has_name(fields, "qcore-device")) {
    keep_text(&job->device, fields, "device");
  } else if (gst_structure_has_name(fields, "qcore-written")) {
    const GValue *model = gst_structure_get_value(fields, "model");
    g_ptr_array_add(job->written, g_strdup(gst_structure_get_string(fields, "location")));
    g_set_object(&job->written_model, model ? g_value_get_object(model) : NULL);
  } else if (gst_structure_has_name(fields, "missing-plugin") && !run->missing_decoder) {
    keep_text(&run->missing_decoder, fields, "name");
    run->decoder_failed = has_decoder(gst_structure_get_value(fields, "detail"));
  }
}

/* Only once PAUSED is reached. Asked earlier, the pipeline would need a thread to get there, and
 * says nothing if that is refused; and a bin that holds a decodebin could miss its EOS. */
static void
play(Run *run)
{
  GstStateChangeReturn result = gst_element_set_state(run->job->pipeline, GST_STATE_PLAYING);

  run->refused = result == GST_STATE_CHANGE_FAILURE;
}

static void
take_message(Run *run, GstMessage *message)
{
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR)
    take_error(run, message);
  else if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_WARNING)
    take_warning(run, message);
  else if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ELEMENT)
    take_news(run, gst_message_get_structure(message));
  else if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_EOS)
    run->ended = TRUE;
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
  if (run->job->frames) {
    guint64 frame;
    qc_gst_buffer_get_sample(GST_PAD_PROBE_INFO_BUFFER(info), NULL, &frame, NULL);
    g_array_append_val(run->job->frames, frame);
  }
  run->position = GST_BUFFER_PTS(GST_PAD_PROBE_INFO_BUFFER(info));
  return GST_PAD_PROBE_OK;
}

static void
show_progress(Run *run)
{
  const QcJob *job = run->job;
  guint64 done = run->samples + job->skipped;
  GstClockTime position = job->video ? run->position : done;
  gint64 length = 0;

  gboolean known = gst_element_query_duration(
                       job->source, job->video ? GST_FORMAT_TIME : GST_FORMAT_DEFAULT, &length) &&
                   length > 0 && GST_CLOCK_TIME_IS_VALID(position);
  qc_progress_show(&run->progress, done, known && !job->video ? length : 0,
                   known ? (double)position / length : -1);
}

/* decodebin drops an error that a demuxer posts at once, and then waits for ever. */
static void
check_file_opened(Run *run)
{
  GstElement *decoder = run->job->source;
  g_autofree char *uri = NULL;

  g_object_get(decoder, "uri", &uri, NULL);
  if (gst_uri_has_protocol(uri, "file") &&
      gst_element_get_state(decoder, NULL, NULL, 0) == GST_STATE_CHANGE_ASYNC)
    fail(run, g_error_new(QC_ERROR, QC_ERROR_INVALID_DATA,
                          "%s: cannot be read as video: no track was found in %d seconds",
                          run->job->video, OPENING_LIMIT_S));
}

static gboolean
is_live(const QcJob *job)
{
  g_autoptr(GstQuery) query = gst_query_new_latency();
  gboolean live = FALSE;

  if (job->video && gst_pad_query(job->sample_pad, query))
    gst_query_parse_latency(query, &live, NULL, NULL);
  return live;
}

/* A live stream has no other end than Ctrl-C. A second one abandons it. */
static void
check_signals(Run *run)
{
  int number = qc_process_get_signal();

  if (number == SIGINT && !run->asked_to_end && is_live(run->job)) {
    qc_process_dismiss_signal();
    run->asked_to_end = TRUE;
    gst_element_send_event(run->job->pipeline, gst_event_new_eos());
  } else if (number != 0) {
    fail(run, g_error_new_literal(QC_SIGNAL_ERROR, number, "interrupted; nothing was written"));
  }
}

static void
wait_for_end(Run *run, GstBus *bus)
{
  const QcJob *job = run->job;
  gboolean silent = !job->source || qc_options_get_flag(job->options, "quiet") ||
                    (job->prints_results && isatty(STDOUT_FILENO));
  GstClockTime started = gst_util_get_timestamp(), last_tick = started;

  qc_progress_init(&run->progress);
  while (!run->ended && !run->refused) {
    g_autoptr(GstMessage) message = gst_bus_timed_pop(bus, TICK);
    GstClockTime now = gst_util_get_timestamp();

    check_signals(run);
    if (message)
      take_message(run, message);
    if (message && GST_MESSAGE_TYPE(message) == GST_MESSAGE_ASYNC_DONE && !run->ended)
      play(run);
    if (run->ended || now - last_tick < TICK)
      continue;
    last_tick = now;
    if (!silent)
      show_progress(run);
    if (job->video && run->samples == 0 && now - started > OPENING_LIMIT_S * GST_SECOND)
      check_file_opened(run);
  }
  qc_progress_hide(&run->progress);
}

static void
execute(QcJob *self)
{
  g_autoptr(GstBus) bus = gst_element_get_bus(self->pipeline);
  g_autoptr(GstIterator) sinks = gst_bin_iterate_sinks(GST_BIN(self->pipeline));
  Run run = {.job = self, .position = GST_CLOCK_TIME_NONE};

  gst_bus_set_sync_handler(bus, on_message_at_once, &run, NULL);
  gst_iterator_foreach(sinks, add_guard, &run);
  if (self->sample_pad)
    gst_pad_add_probe(self->sample_pad, GST_PAD_PROBE_TYPE_BUFFER, count_sample, &run, NULL);

  qc_process_defer_signals();
  GstStateChangeReturn paused = gst_element_set_state(self->pipeline, GST_STATE_PAUSED);
  if (paused == GST_STATE_CHANGE_FAILURE)
    run.refused = TRUE;
  else if (paused != GST_STATE_CHANGE_ASYNC)
    play(&run);
  wait_for_end(&run, bus);

  /* Going straight to NULL would discard the messages that are left. */
  gst_element_set_state(self->pipeline, GST_STATE_READY);
  for (GstMessage *message; (message = gst_bus_pop(bus)); gst_message_unref(message))
    take_message(&run, message);
  gst_element_set_state(self->pipeline, GST_STATE_NULL);
  gst_bus_set_sync_handler(bus, NULL, NULL, NULL);

  if (run.refused && !self->error)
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

static void
print_pipeline(const QcJob *self, GError **error)
{
  if (self->unprintable)
    g_set_error(error, QC_ERROR, QC_ERROR_UNSUPPORTED,
                "%s: gst-launch-1.0 cannot read a value that is not UTF-8 or that ends in a "
                "backslash, so the pipeline cannot be printed",
                self->unprintable);
  else
    puts(self->launch_line->str);
}

gboolean
qc_job_run(QcJob *self, GError **error)
{
  gint64 started = g_get_monotonic_time();

  if (!self->error && check_options_used(self, &self->error) && protect_video(self, &self->error)) {
    if (qc_options_get_flag(self->options, "print-pipeline")) {
      print_pipeline(self, error);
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
