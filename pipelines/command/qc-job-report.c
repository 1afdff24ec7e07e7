/* The parts of a result that every job has. */
#include "qc-job.h"

static void
add_texts(JsonBuilder *json, const char *key, const GPtrArray *texts)
{
  qc_json_begin_array(json, key);
  for (guint i = 0; i < texts->len; i++)
    qc_json_add_text(json, texts->pdata[i]);
  json_builder_end_array(json);
}

void
qc_job_describe(const QcJob *self, JsonBuilder *json)
{
  qc_json_set_int(json, "samples", self->samples);
  qc_json_set_int(json, "skipped", self->skipped);
  qc_json_set_text(json, "preprocess", self->preprocess);
  qc_json_set_boolean(json, "default_preprocess", self->default_preprocess);
  if (self->device)
    qc_json_set_text(json, "device", self->device);
  if (self->written->len > 0)
    add_texts(json, "outputs", self->written);
  if (self->frames) {
    qc_json_begin_array(json, "frames");
    for (guint i = 0; i < self->frames->len; i++)
      json_builder_add_int_value(json, g_array_index(self->frames, guint64, i));
    json_builder_end_array(json);
  }
  add_texts(json, "warnings", self->warnings);
  qc_json_set_number(json, "seconds", self->seconds);
}

void
qc_job_print_samples(const QcJob *self, guint64 used)
{
  if (self->reads_images)
    qc_print_field("Images", "%" G_GUINT64_FORMAT " used, %" G_GUINT64_FORMAT " skipped", used,
                   self->skipped);
  else
    qc_print_field(self->video ? "Frames" : "Samples", "%" G_GUINT64_FORMAT " used", used);
}

void
qc_job_print_preprocess(const QcJob *self)
{
  if (self->preprocess)
    qc_print_field("Preprocessing", "%s", self->preprocess);
  if (self->default_preprocess)
    qc_print_field("", "This uses the default preset. If the model was trained with another, set "
                       "--preset, or --mean and --std.");
}
