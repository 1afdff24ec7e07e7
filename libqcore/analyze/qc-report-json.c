#include "analyze/qc-findings.h"
#include "model/qc-json.h"

#include <math.h>

/* JSON has no infinity, which is the SQNR of no error. */
static void
set_number(JsonBuilder *json, const char *key, double value)
{
  if (isfinite(value))
    qc_json_set_number(json, key, value);
  else
    qc_json_set_text(json, key, NULL);
}

static void
set_texts(JsonBuilder *json, const char *key, const GPtrArray *texts)
{
  qc_json_begin_array(json, key);
  for (guint i = 0; i < texts->len; i++)
    qc_json_add_text(json, texts->pdata[i]);
  json_builder_end_array(json);
}

static void
set_range(JsonBuilder *json, const char *key, float low, float high)
{
  qc_json_begin_object(json, key);
  set_number(json, "min", low);
  set_number(json, "max", high);
  json_builder_end_object(json);
}

static void
set_distances(JsonBuilder *json, const QcSums *sums, guint64 n_runs)
{
  set_number(json, "sqnr_db", qc_sqnr_of(qc_sums_noise(sums)));
  set_number(json, "cosine_distance", qc_sums_cosine_distance(sums));
  set_number(json, "normalized_distance", qc_sums_normalized_distance(sums));
  set_number(json, "distance", sqrt(sums->error / (double)n_runs));
  set_number(json, "float_norm", sqrt(sums->reference / (double)n_runs));
  set_number(json, "quantized_norm", sqrt(sums->quantized / (double)n_runs));
}

static void
add_output(JsonBuilder *json, const QcOutputError *output, guint64 n_runs)
{
  QcSums total = qc_output_error_total(output);
  double noise;
  int worst = qc_output_error_find_worst(output, &noise);

  json_builder_begin_object(json);
  qc_json_set_text(json, "name", output->name);
  set_distances(json, &total, n_runs);
  set_number(json, "channel_sqnr_db", qc_sqnr_of(qc_output_error_noise(output)));
  set_number(json, "largest_error", output->largest);
  if (output->is_index)
    set_number(json, "unequal", 100 * qc_ratio(output->unequal, output->count));
  if (worst >= 0) {
    qc_json_begin_object(json, "worst_channel");
    qc_json_set_int(json, "axis", output->axis);
    qc_json_set_int(json, "index", worst);
    set_number(json, "sqnr_db", qc_sqnr_of(noise));
    json_builder_end_object(json);
  }
  json_builder_end_object(json);
}

static void
set_ranges(JsonBuilder *json, const QcLayerError *layer)
{
  float low, high;

  qc_distribution_get_range(layer->values, &low, &high);
  set_range(json, "values", low, high);
  if (!layer->pair->params)
    return;
  qc_pair_get_range(layer->pair, &low, &high);
  set_range(json, "range", low, high);
  set_number(json, "max_rate", 100 * qc_ratio(layer->at_max, layer->nonzero));
  set_number(json, "min_rate", 100 * qc_ratio(layer->at_min, layer->nonzero));
  set_number(json, "clipped", 100 * layer->clipped_share);
}

static void
add_layer(JsonBuilder *json, const QcLayerError *layer, guint64 n_runs)
{
  json_builder_begin_object(json);
  qc_json_set_text(json, "name", layer->pair->name);
  qc_json_set_text(json, "op", layer->pair->op);
  qc_json_set_text(json, "tensor", layer->pair->tensor->name);
  qc_json_set_boolean(json, "integer", layer->runs_in_integers);
  set_distances(json, &layer->accumulated, n_runs);
  set_ranges(json, layer);
  set_number(json, "local_sqnr_db", qc_sqnr_of(qc_sums_noise(&layer->local)));
  set_number(json, "weights_sqnr_db", layer->weights_sqnr);

  qc_json_begin_object(json, "effect");
  qc_json_set_int(json, "rank", layer->rank);
  set_number(json, "share", 100 * layer->share);
  qc_json_set_boolean(json, "estimated", qc_layer_error_is_estimated(layer));
  set_number(json, "weights_sqnr_db", qc_sqnr_of(layer->weights.noise));
  set_number(json, "activations_sqnr_db", qc_sqnr_of(layer->activation.noise));
  json_builder_end_object(json);
  json_builder_end_object(json);
}

static void
add_culprit(JsonBuilder *json, const QcLayerError *layer)
{
  const GArray *remedies = layer->cause.remedies;

  json_builder_begin_object(json);
  qc_json_set_text(json, "name", layer->pair->name);
  qc_json_set_text(json, "tensor", layer->pair->tensor->name);
  set_number(json, "share", 100 * layer->share);
  qc_json_set_text(json, "cause", layer->cause.kind);
  qc_json_set_text(json, "title", layer->cause.title);
  qc_json_set_text(json, "explanation", layer->cause.explanation);
  qc_json_begin_array(json, "options");
  for (guint i = 0; i < remedies->len; i++)
    qc_json_add_text(json, g_array_index(remedies, QcRemedy, i).flag);
  json_builder_end_array(json);
  qc_json_begin_array(json, "gains_db");
  for (guint i = 0; i < remedies->len; i++)
    json_builder_add_double_value(json,
                                  round(10 * g_array_index(remedies, QcRemedy, i).gain_db) / 10);
  json_builder_end_array(json);
  json_builder_end_object(json);
}

static void
set_results(JsonBuilder *json, const char *key, const QcResults *results)
{
  g_autofree char *text = qc_results_to_json(results, NULL);
  JsonNode *node = text ? json_from_string(text, NULL) : NULL;

  json_builder_set_member_name(json, key);
  json_builder_add_value(json, node ? node : json_node_new(JSON_NODE_NULL));
}

static void
set_worst_samples(JsonBuilder *json, const GPtrArray *samples)
{
  qc_json_begin_array(json, "worst_samples");
  for (guint i = 0; samples && i < samples->len; i++) {
    const QcWorstSample *sample = samples->pdata[i];
    json_builder_begin_object(json);
    qc_json_set_int(json, "index", sample->index);
    qc_json_set_text(json, "name", sample->name);
    set_number(json, "value", sample->value);
    set_results(json, "float", sample->expected.results);
    set_results(json, "quantized", sample->actual.results);
    json_builder_end_object(json);
  }
  json_builder_end_array(json);
}

char *
qc_findings_to_json(const QcFindings *self)
{
  g_autoptr(JsonBuilder) json = json_builder_new();
  GString *text = g_string_new(NULL);

  json_builder_begin_object(json);
  qc_json_set_text(json, "reference", self->reference_name);
  qc_json_set_text(json, "model", self->model_name);
  qc_json_set_text(json, "device", self->device);
  qc_json_set_int(json, "samples", self->n_samples);
  qc_json_set_text(json, "verdict", qc_verdict_name(self->verdict));
  qc_json_set_text(json, "headline", self->headline);
  qc_json_set_text(json, "summary", self->summary);
  set_texts(json, "notes", self->notes);
  set_number(json, "flips",
             self->n_classified ? 100 * qc_ratio(self->n_flips, self->n_classified) : NAN);
  set_number(json, "sqnr_db", qc_sqnr_of(qc_output_errors_noise(self->outputs)));
  qc_json_set_text(json, "measure", self->measure);
  set_number(json, "value", self->measure ? self->value : NAN);

  qc_json_begin_object(json, "effects");
  qc_json_set_int(json, "samples", self->n_effect_samples);
  set_number(json, "real_sqnr_db", qc_sqnr_of(self->real_noise));
  set_number(json, "simulated_sqnr_db", qc_sqnr_of(self->simulated_noise));
  json_builder_end_object(json);

  qc_json_begin_array(json, "worst");
  for (guint i = 0; i < self->n_worst; i++)
    add_culprit(json, self->ranking->pdata[i]);
  json_builder_end_array(json);
  set_worst_samples(json, self->task.worst);
  qc_json_begin_array(json, "output_errors");
  for (guint i = 0; i < self->outputs->len; i++)
    add_output(json, &g_array_index(self->outputs, QcOutputError, i), self->n_runs);
  json_builder_end_array(json);
  qc_json_begin_array(json, "layers");
  for (guint i = 0; i < self->layers->len; i++)
    add_layer(json, self->layers->pdata[i], self->n_runs);
  json_builder_end_array(json);
  set_texts(json, "unmatched", self->pairing.unmatched);
  json_builder_end_object(json);

  qc_json_append_file(json, text);
  return g_string_free(text, FALSE);
}
