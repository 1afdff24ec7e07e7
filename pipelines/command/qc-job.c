/* Building a job. qc-job-run.c runs it. */
#define _GNU_SOURCE
#include "qc-job.h"

#include <dlfcn.h>

/* The options that an element with a property of the same name takes. */
#define PROPERTY_OPTIONS (~(QcOptionGroups)QC_OPTIONS_OUTPUT)

GST_PLUGIN_STATIC_DECLARE(qcore);

static char *
path_beside_plugin(const char *name)
{
  Dl_info plugin;

  if (!dladdr((void *)gst_plugin_qcore_register, &plugin))
    return NULL;
  g_autofree char *folder = g_path_get_dirname(plugin.dli_fname);
  return g_build_filename(folder, name, NULL);
}

/* The self-contained wheel has a GStreamer of its own, which cannot load the system's plugins. */
static char *
find_bundled_core_elements(void)
{
  g_autofree char *path = path_beside_plugin("bundled/libgstcoreelements.so");

  return path && g_file_test(path, G_FILE_TEST_IS_REGULAR) ? g_steal_pointer(&path) : NULL;
}

gboolean
qc_check_video_support(const char *video, GError **error)
{
  g_autofree char *bundled = find_bundled_core_elements();

  return !bundled || qc_fail(error, QC_ERROR_UNSUPPORTED,
                             "%s: video needs the system's GStreamer, which this self-contained "
                             "wheel does not use; install qcore from source, or give the frames as "
                             "images",
                             video);
}

/* Reading the registry of all plugins takes longer than a small job, and building it, seconds. */
void
qc_start_gstreamer(gboolean all_plugins)
{
  if (gst_is_initialized())
    return;

  g_autofree char *bundled = find_bundled_core_elements();
  if (bundled || (!all_plugins && g_file_test(QC_CORE_ELEMENTS, G_FILE_TEST_IS_REGULAR)))
    g_setenv("GST_REGISTRY_DISABLE", "yes", TRUE);
  gst_init(NULL, NULL);
  GST_PLUGIN_STATIC_REGISTER(qcore);
}

gboolean
qc_load_overlay_plugin(GError **error)
{
  g_autofree char *path = path_beside_plugin("libgstqcoreoverlay.so");
  g_autoptr(GstPlugin) plugin = path ? gst_plugin_load_file(path, NULL) : NULL;

  if (!plugin)
    return qc_fail(
        error, QC_ERROR_UNSUPPORTED,
        "nothing can be drawn: qcore was built without qoverlay, which needs Cairo and Pango");
  return TRUE;
}

QcJob *
qc_job_new(const QcOptions *options, gboolean all_plugins)
{
  QcJob *self = g_new0(QcJob, 1);

  qc_start_gstreamer(all_plugins);
  /* Only a pipeline needs these. `bench` and `inspect` also run where no plugin is installed. */
  GstPlugin *core = gst_registry_find_plugin(gst_registry_get(), "coreelements");
  g_autofree char *bundled = find_bundled_core_elements();
  if (!core)
    core = gst_plugin_load_file(bundled ? bundled : QC_CORE_ELEMENTS, NULL);
  gst_clear_object(&core);
  self->options = options;
  self->pipeline = gst_object_ref_sink(gst_pipeline_new(NULL));
  self->launch_line = g_string_new(all_plugins ? "gst-launch-1.0 -e" : "gst-launch-1.0");
  self->used_options = g_hash_table_new(g_str_hash, g_str_equal);
  self->warnings = g_ptr_array_new_with_free_func(g_free);
  self->written = g_ptr_array_new_with_free_func(g_free);
  return self;
}

void
qc_job_free(QcJob *self)
{
  gst_clear_object(&self->sample_pad);
  gst_object_unref(self->pipeline);
  g_string_free(self->launch_line, TRUE);
  g_free(self->unprintable);
  g_clear_pointer(&self->frames, g_array_unref);
  g_hash_table_unref(self->used_options);
  g_clear_error(&self->error);
  g_free(self->preprocess);
  g_free(self->device);
  g_ptr_array_unref(self->warnings);
  g_ptr_array_unref(self->written);
  g_clear_object(&self->written_model);
  g_clear_object(&self->outcome);
  g_free(self);
}

/* Quoted twice where needed: for gst-launch-1.0's parser, and for the shell. */
static void
append_value(GString *line, const char *text)
{
  if (*text && !text[strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+,-./:_")]) {
    g_string_append(line, text);
    return;
  }

  g_autoptr(GString) inner = g_string_new(text);
  g_string_replace(inner, "\\", "\\\\", 0);
  g_string_replace(inner, "\"", "\\\"", 0);
  g_string_append_c(g_string_prepend_c(inner, '"'), '"');
  g_autofree char *quoted = g_shell_quote(inner->str);
  g_string_append(line, quoted);
}

static void
set_property(QcJob *self, GstElement *element, const char *name, const char *text)
{
  GParamSpec *pspec = g_object_class_find_property(G_OBJECT_GET_CLASS(element), name);
  g_auto(GValue) value = G_VALUE_INIT;
  g_autofree char *spelling =
      self->error ? NULL : qc_option_parse(pspec, name, text, &value, &self->error);

  if (!spelling)
    return;
  g_object_set_property(G_OBJECT(element), name, &value);
  g_string_append_printf(self->launch_line, " %s=", name);
  append_value(self->launch_line, spelling);
  if (!self->unprintable && (!g_utf8_validate(text, -1, NULL) || g_str_has_suffix(text, "\\")))
    self->unprintable = g_strdup(text);
}

static void
link_new_pad(GstElement *decoder, GstPad *pad, GstElement *next)
{
  g_autoptr(GstPad) sink_pad = gst_element_get_static_pad(next, "sink");

  /* This fails for every video track but the first, which leaves the others unread. */
  gst_pad_link(pad, sink_pad);
}

static void
link_to_tail(QcJob *self, GstElement *element)
{
  if (self->video && self->tail == self->source)
    g_signal_connect(self->tail, "pad-added", G_CALLBACK(link_new_pad), element);
  else if (!gst_element_link_pads_full(self->tail, NULL, element, NULL, GST_PAD_LINK_CHECK_NOTHING))
    g_set_error(&self->error, QC_ERROR, QC_ERROR_FAILED, "%s cannot be linked to %s",
                GST_OBJECT_NAME(self->tail), GST_OBJECT_NAME(element));
}

static void
apply_options(QcJob *self, GstElement *element)
{
  g_autoptr(GPtrArray) names = qc_options_list_given(self->options, PROPERTY_OPTIONS);

  for (guint i = 0; i < names->len; i++) {
    char *name = names->pdata[i];

    if (!g_object_class_find_property(G_OBJECT_GET_CLASS(element), name))
      continue;
    /* qinfer's released `decoder` is an enum, which cannot name a user's decoder. */
    if (g_str_equal(name, "decoder") &&
        g_object_class_find_property(G_OBJECT_GET_CLASS(element), "decoder-name")) {
      set_property(self, element, "decoder-name", qc_options_get(self->options, name));
      continue;
    }
    /* Samples are counted once, as early as they can be. */
    if (g_hash_table_add(self->used_options, name) || !g_str_equal(name, "num-buffers"))
      set_property(self, element, name, qc_options_get(self->options, name));
  }
}

GstElement *
qc_job_add_element(QcJob *self, gboolean takes_options, const char *const *words)
{
  if (self->error)
    return NULL;

  GstElement *element = gst_element_factory_make(words[0], NULL);
  if (!element) {
    g_set_error(&self->error, QC_ERROR, QC_ERROR_UNSUPPORTED,
                "GStreamer has no '%s' element; install its base and good plugins", words[0]);
    return NULL;
  }
  g_string_append_printf(self->launch_line, "%s %s", self->tail ? " !" : "", words[0]);
  for (const char *const *pair = words + 1; pair[0]; pair += 2)
    if (!takes_options || !qc_options_get(self->options, pair[0]))
      set_property(self, element, pair[0], pair[1]);
  if (takes_options)
    apply_options(self, element);
  gst_bin_add(GST_BIN(self->pipeline), element);
  if (self->tail && !self->error)
    link_to_tail(self, element);
  self->tail = element;
  return self->error ? NULL : element;
}

GstElement *
qc_job_add_with_model(QcJob *self, const char *factory, const char *path_property, QcModel *model)
{
  GstElement *element = qc_job_add(self, factory, path_property, qc_model_get_name(model));

  if (element)
    g_object_set(element, "model-object", model, NULL);
  return element;
}

void
qc_job_branch(QcJob *self, GstElement *tee)
{
  if (self->error)
    return;
  g_string_append_printf(self->launch_line, " %s.", GST_OBJECT_NAME(tee));
  self->tail = tee;
}

typedef struct {
  QcResultFunc handle;
  gpointer data;
  gboolean failed;
} Handler;

static void
on_handoff(GstElement *sink, GstBuffer *buffer, GstPad *pad, Handler *handler)
{
  if (handler->failed)
    return;

  g_autoptr(GError) error = NULL;
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(pad);
  g_autoptr(GPtrArray) tensors = qc_gst_buffer_get_tensors(buffer, caps, &error);
  handler->failed = !tensors || !handler->handle(buffer, tensors, handler->data, &error);
  if (handler->failed)
    gst_element_post_message(sink, gst_message_new_error(GST_OBJECT(sink), error, NULL));
}

void
qc_job_add_handler(QcJob *self, QcResultFunc handle, gpointer data)
{
  GstElement *sink = qc_job_add_stock(self, "fakesink", "async", "false");
  if (!sink)
    return;

  Handler *handler = g_new(Handler, 1);
  *handler = (Handler){handle, data, FALSE};
  g_object_set_data_full(G_OBJECT(sink), "qcore-handler", handler, g_free);
  g_object_set(sink, "signal-handoffs", TRUE, NULL);
  g_signal_connect(sink, "handoff", G_CALLBACK(on_handoff), handler);
}
