/* The parts of a result that every job has. */
#include "qc-job.h"

static JsonArray *
list_texts(const GPtrArray *texts)
{
  JsonArray *array = json_array_new();

  for (guint i = 0; i < texts->len; i++)
    json_array_add_string_element(array, texts->pdata[i]);
  return array;
}

JsonObject *
qc_job_new_report(const QcJob *self)
{
  JsonObject *report = json_object_new();

  json_object_set_int_member(report, "samples", self->samples);
  json_object_set_int_member(report, "skipped", self->skipped);
  qc_json_set_text(report, "preprocess", self->preprocess);
  json_object_set_boolean_member(report, "default_preprocess", self->default_preprocess);
  if (self->device)
    qc_json_set_text(report, "device", self->device);
  if (self->written->len > 0)
    json_object_set_array_member(report, "outputs", list_texts(self->written));
  json_object_set_array_member(report, "warnings", list_texts(self->warnings));
  qc_json_set_number(report, "seconds", self->seconds);
  return report;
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
