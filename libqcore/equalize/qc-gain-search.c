#include "equalize/qc-gain-search.h"

#include "equalize/qc-gains.h"
#include "qgraph/qc-chain-function.h"
#include "runtime/qc-chain-activation.h"

#include <math.h>

/* New samples exceed a channel's extreme by this share of its distance from the mean, on average.
 */
#define TAIL_SHARE 0.2
/* Neighbouring positions are alike, so N of them count as N to this power independent ones. */
#define INDEPENDENCE 0.8
/* The error of a weight repeats at every position, so pooling does not average it out. */
#define WEIGHT_FACTOR 4
/* The estimate is rough, so gains must promise at least this much. */
#define MOST_NOISE_LEFT 0.8
#define MAX_GAIN 1000
/* An end that this many channels reach, nearly exactly, is a bound, such as SiLU's minimum. */
#define CHANNELS_AT_BOUND 3
#define NEARLY 0.99f
/* Below these the gates are shut: HardSwish's exactly, and SiLU's once it is rounded to 8 bits. */
#define HARD_SWISH_SHUT (-3.0f)
#define SILU_SHUT (-6.25f)

struct _QcGainSearch {
  const QcChannelMap *map;
  const QcNoiseModel *noise;
  QcStatistics *statistics;
  /* By class. */
  float *gains;
  float *clamp_rooms; /* the gain at which a channel would touch the bound of a Clip */
  float *spreads; /* from the mean to the maximum ahead of an activation, over the range behind */
  double *log_rooms; /* scratch */
  guint *n_rooms;    /* scratch */
};

typedef struct {
  guint class;
  QcRange seen; /* which holds 0 */
  QcRange tail; /* by how much new values exceed each end, on average, when they do */
  double sensitivity;
} Channel;

typedef struct {
  const QcValue *value;
  const QcGrid *grid;
  guint n_channels;
  Channel *channels;
  QcRange bounds;        /* that the activation which produces it keeps to */
  double rounded_share;  /* of its values; an exact 0, as behind a ReLU, has no error */
  double exceeding_rate; /* how often a new value lies beyond its channel's extreme */
} Tensor;

typedef struct {
  const QcNode *layer;
  int levels;
} Reader;

struct _QcGainGroup {
  QcGainSearch *search;
  GArray *tensors; /* Tensor */
  GArray *readers; /* Reader */
};

/* A channel's room is the gain with which it would fill its tensor's range. */
typedef struct {
  double strength; /* the gain is the room to this power */
  double balance;  /* the range below 0 that is aimed for, over that above */
  gboolean least;  /* a class takes the least of its rooms, and not their geometric mean */
  float headroom;  /* how far the range reaches beyond the channels' extremes, in tails */
} Choice;

static void
note_clamp(QcGainSearch *self, const QcNode *clamp)
{
  const QcValue *output = clamp->outputs[0];
  const QcDistribution *seen =
      qc_channel_map_find_distribution(self->map, self->statistics, output);
  float min, max;

  if (!seen || !qc_node_get_clamp(clamp, &min, &max))
    return;
  for (guint i = 0; i < seen->n_channels; i++) {
    float *room = &self->clamp_rooms[qc_channel_map_get_class(self->map, output, i)];
    if (seen->channels[i].max > 0)
      *room = MIN(*room, max / seen->channels[i].max);
    if (seen->channels[i].min < 0)
      *room = MIN(*room, min / seen->channels[i].min);
  }
}

/* A channel that calibration hardly activated may still respond strongly to something else. The
 * spread ahead of the activation shows how strongly. */
static void
note_activation(QcGainSearch *self, const QcChain *chain)
{
  const QcDistribution *before =
      qc_channel_map_find_distribution(self->map, self->statistics, chain->source);
  const QcDistribution *after =
      qc_channel_map_find_distribution(self->map, self->statistics, chain->result);

  for (guint i = 0; before && after && after->max > 0 && i < before->n_channels; i++) {
    float max;
    double mean;
    qc_distribution_get_channel(before, i, NULL, &max, &mean);
    float *spread = &self->spreads[qc_channel_map_get_class(self->map, chain->result, i)];
    *spread = MAX(*spread, (float)(max - mean) / after->max);
  }
}

QcGainSearch *
qc_gain_search_new(const QcNoiseModel *noise, QcStatistics *statistics)
{
  const QcChannelMap *map = noise->map;
  guint n_classes = map->parents->len;
  QcGainSearch *self = g_new(QcGainSearch, 1);

  *self = (QcGainSearch){.map = map,
                         .noise = noise,
                         .statistics = statistics,
                         .gains = qc_channel_map_new_gains(map),
                         .clamp_rooms = g_new(float, n_classes),
                         .spreads = g_new0(float, n_classes),
                         .log_rooms = g_new0(double, n_classes),
                         .n_rooms = g_new0(guint, n_classes)};
  for (guint i = 0; i < n_classes; i++)
    self->clamp_rooms[i] = i == QC_PINNED_CLASS ? 1 : INFINITY;
  for (guint i = 0; i < map->graph->nodes->len; i++) {
    const QcNode *node = map->graph->nodes->pdata[i];
    const QcChain *chain = qc_fusion_get_chain(map->fusion, node);
    if (node->op->kind == QC_OP_CLAMP)
      note_clamp(self, node);
    else if (chain && chain->result->producer == node && map->of_value[chain->result->id].is_source)
      note_activation(self, chain);
  }
  self->spreads[QC_PINNED_CLASS] = 0;
  return self;
}

void
qc_gain_search_free(QcGainSearch *self)
{
  g_free(self->gains);
  g_free(self->clamp_rooms);
  g_free(self->spreads);
  g_free(self->log_rooms);
  g_free(self->n_rooms);
  g_free(self);
}

const float *
qc_gain_search_get_gains(const QcGainSearch *self)
{
  return self->gains;
}

static void
clear_tensor(gpointer data)
{
  g_free(((Tensor *)data)->channels);
}

QcGainGroup *
qc_gain_group_new(QcGainSearch *search)
{
  QcGainGroup *self = g_new(QcGainGroup, 1);

  *self = (QcGainGroup){.search = search,
                        .tensors = g_array_new(FALSE, FALSE, sizeof(Tensor)),
                        .readers = g_array_new(FALSE, FALSE, sizeof(Reader))};
  g_array_set_clear_func(self->tensors, clear_tensor);
  return self;
}

void
qc_gain_group_free(QcGainGroup *self)
{
  g_array_unref(self->tensors);
  g_array_unref(self->readers);
  g_free(self);
}

static gboolean
is_bounded_below(const QcValue *value, const QcDistribution *seen, const QcFusion *fusion)
{
  guint count = 0;

  for (guint i = 0; i < seen->n_channels; i++)
    count += seen->channels[i].min <= NEARLY * seen->min;
  return qc_fusion_get_chain(fusion, value->producer) && count >= CHANNELS_AT_BOUND;
}

/* An epilogue resolves an activation only so finely, which bounds a channel's range from below. */
static float
find_least_range(const QcGainSearch *search, const Tensor *tensor)
{
  const QcChain *chain = qc_fusion_get_chain(search->map->fusion, tensor->value->producer);
  QcActivation activation;
  const float *gains;

  if (!chain)
    return 0;
  QcChain function = qc_chain_without_bias(chain);
  if (function.n_nodes == 0 || !qc_chain_fit_activation(&function, &activation, &gains))
    return 0;
  return (float)(tensor->grid->max - tensor->grid->min) / activation.max_gain;
}

static void
describe_channels(const QcGainSearch *search, const QcDistribution *seen, Tensor *tensor)
{
  float least_range = find_least_range(search, tensor);

  for (guint i = 0; i < seen->n_channels; i++) {
    float min, max;
    double mean;
    qc_distribution_get_channel(seen, i, &min, &max, &mean);
    guint class = qc_channel_map_get_class(search->map, tensor->value, i);
    double below = mean - min, above = MAX(max - mean, search->spreads[class] * seen->max);
    tensor->channels[i] = (Channel){
        .class = class,
        .seen = {MIN(MAX(min, tensor->bounds.min), 0), MAX(max, least_range)},
        .tail = {min > tensor->bounds.min ? (float)(TAIL_SHARE * below) : 0,
                 max < tensor->bounds.max ? (float)(TAIL_SHARE * above) : 0},
        .sensitivity = max > min ? search->noise->sensitivities[tensor->value->id][i] : 0,
    };
  }
}

static void
add_tensor(QcGainGroup *self, const QcPortConfig *port)
{
  const QcGainSearch *search = self->search;
  const QcValue *value = port->value;
  const QcDistribution *seen =
      qc_channel_map_find_distribution(search->map, search->statistics, value);
  double n_samples = (double)MAX(seen->n_peaks, 1);
  double positions = (double)seen->count / seen->n_channels / n_samples;
  Tensor tensor = {
      .value = value,
      .grid = &port->grid,
      .n_channels = seen->n_channels,
      .channels = g_new(Channel, seen->n_channels),
      .bounds = {-INFINITY, INFINITY},
      .rounded_share = 1 - (double)seen->zeros / (double)seen->count,
      .exceeding_rate = 1 / (n_samples * pow(positions, INDEPENDENCE)),
  };

  const QcChain *gated = qc_channel_map_find_gated(search->map, value);
  if (value->producer && value->producer->op->kind == QC_OP_CLAMP)
    qc_node_get_clamp(value->producer, &tensor.bounds.min, &tensor.bounds.max);
  else if (gated)
    tensor.bounds.min = qc_chain_identify(gated) == QC_FUNCTION_SILU ? SILU_SHUT : HARD_SWISH_SHUT;
  else if (is_bounded_below(value, seen, search->map->fusion))
    tensor.bounds.min = seen->min;
  describe_channels(search, seen, &tensor);
  g_array_append_val(self->tensors, tensor);
}

void
qc_gain_group_add_port(QcGainGroup *self, const QcPortConfig *port)
{
  Reader reader = {.layer = port->node, .levels = (port->grid.max - port->grid.min) / 2};

  if (port->role == QC_PORT_ROLE_WEIGHT)
    g_array_append_val(self->readers, reader);
  else
    add_tensor(self, port);
}

static QcRange
add_headroom(const Tensor *tensor, const Channel *channel, float headroom)
{
  return (QcRange){MAX(channel->seen.min - headroom * channel->tail.min, tensor->bounds.min),
                   MIN(channel->seen.max + headroom * channel->tail.max, tensor->bounds.max)};
}

static double
extent_of(const Tensor *tensor, guint channel, Choice choice)
{
  QcRange range = add_headroom(tensor, &tensor->channels[channel], choice.headroom);

  return MAX(range.max, -range.min / choice.balance);
}

static void
gather_rooms(QcGainSearch *search, const Tensor *tensor, Choice choice)
{
  double whole = 0;

  for (guint i = 0; i < tensor->n_channels; i++)
    whole = MAX(whole, extent_of(tensor, i, choice));
  for (guint i = 0; i < tensor->n_channels; i++) {
    guint class = tensor->channels[i].class;
    double own = extent_of(tensor, i, choice);
    if (own == 0)
      continue;
    double log_room = log(whole / own);
    if (!choice.least) {
      search->log_rooms[class] += log_room;
      search->n_rooms[class]++;
    } else if (search->n_rooms[class] == 0 || log_room < search->log_rooms[class]) {
      search->log_rooms[class] = log_room;
      search->n_rooms[class] = 1;
    }
  }
}

/* A Clip keeps its bounds, so only channels that stay clear of them can have a gain. */
static void
set_gains(const QcGainGroup *self, Choice choice)
{
  QcGainSearch *search = self->search;

  for (guint i = 0; i < self->tensors->len; i++)
    gather_rooms(search, &g_array_index(self->tensors, Tensor, i), choice);
  for (guint i = 0; i < self->tensors->len; i++) {
    const Tensor *tensor = &g_array_index(self->tensors, Tensor, i);
    for (guint channel = 0; channel < tensor->n_channels; channel++) {
      guint class = tensor->channels[channel].class;
      if (search->n_rooms[class] == 0)
        continue;
      double gain = exp(choice.strength * search->log_rooms[class] / search->n_rooms[class]);
      gain = MIN(gain, search->clamp_rooms[class] / (1 + TAIL_SHARE * choice.headroom));
      search->gains[class] = qc_gain_round_down((float)CLAMP(gain, 1, MAX_GAIN));
      search->log_rooms[class] = 0;
      search->n_rooms[class] = 0;
    }
  }
}

static QcRange
find_range(const QcGainSearch *search, const Tensor *tensor, float headroom)
{
  QcRange range = {0, 0};

  for (guint i = 0; i < tensor->n_channels; i++) {
    const Channel *channel = &tensor->channels[i];
    QcRange own = add_headroom(tensor, channel, headroom);
    range.min = MIN(range.min, own.min * search->gains[channel->class]);
    range.max = MAX(range.max, own.max * search->gains[channel->class]);
  }
  /* A Clip keeps its bounds whatever the gains. */
  if (tensor->value->producer && tensor->value->producer->op->kind == QC_OP_CLAMP)
    range = (QcRange){MAX(range.min, tensor->bounds.min), MIN(range.max, tensor->bounds.max)};
  return range;
}

/* For an exponential tail beyond the extreme, which is cut off `margin` further out. */
static double
clipping_error(double tail, double margin)
{
  return tail > 0 && margin < 16 * tail ? 2 * tail * tail * exp(-margin / tail) : 0;
}

static double
estimate_tensor_noise(const QcGainSearch *search, const Tensor *tensor, float headroom)
{
  QcRange range = find_range(search, tensor, headroom);
  double noise = 0;

  if (tensor->grid->symmetric)
    range = (QcRange){MIN(range.min, -range.max), MAX(range.max, -range.min)};
  double scale = ((double)range.max - range.min) / (tensor->grid->max - tensor->grid->min);
  for (guint i = 0; i < tensor->n_channels; i++) {
    const Channel *channel = &tensor->channels[i];
    double gain = search->gains[channel->class];
    double rounding = scale * scale / (12 * gain * gain);
    double clipping = clipping_error(channel->tail.max, range.max / gain - channel->seen.max) +
                      clipping_error(channel->tail.min, channel->seen.min - range.min / gain);
    noise += channel->sensitivity *
             (tensor->rounded_share * rounding + tensor->exceeding_rate * clipping);
  }
  return noise;
}

static double
estimate_activation_noise(const QcGainGroup *self, Choice choice)
{
  double noise = 0;

  set_gains(self, choice);
  for (guint i = 0; i < self->tensors->len; i++)
    noise += estimate_tensor_noise(self->search, &g_array_index(self->tensors, Tensor, i),
                                   choice.headroom);
  return noise;
}

static double
estimate_noise(const QcGainGroup *self, Choice choice)
{
  const QcGainSearch *search = self->search;
  double noise = estimate_activation_noise(self, choice);

  for (guint i = 0; i < self->readers->len; i++) {
    const Reader *reader = &g_array_index(self->readers, Reader, i);
    const QcValue *input = reader->layer->inputs[0];
    gint64 count = search->map->of_value[input->id].count;
    g_autofree float *gains = g_new(float, count);
    for (gint64 channel = 0; channel < count; channel++)
      gains[channel] = search->gains[qc_channel_map_get_class(search->map, input, channel)];
    noise +=
        WEIGHT_FACTOR * qc_noise_model_weights(search->noise, reader->layer, gains, reader->levels);
  }
  return noise;
}

static void
keep_if_better(const QcGainGroup *self, Choice choice, Choice *best, double *least)
{
  double noise = estimate_activation_noise(self, choice);

  if (noise < *least) {
    *least = noise;
    *best = choice;
  }
}

/* Weights take far longer to judge, so all but the strength is chosen for the activations alone. */
static Choice
complete_choice(const QcGainGroup *self, double strength)
{
  static const float headrooms[] = {0.5f, 1.5f, 3, 6};
  Choice best = {.strength = strength, .balance = 1, .headroom = headrooms[1]}, choice = best;
  double least = INFINITY;

  for (int exponent = 1; exponent >= -7; exponent--) {
    choice.balance = exp2(exponent);
    choice.least = FALSE;
    keep_if_better(self, choice, &best, &least);
    choice.least = TRUE;
    if (self->tensors->len > 1)
      keep_if_better(self, choice, &best, &least);
  }
  choice = best;
  for (gsize i = 0; i < G_N_ELEMENTS(headrooms); i++) {
    choice.headroom = headrooms[i];
    keep_if_better(self, choice, &best, &least);
  }
  return best;
}

static gboolean
has_gains(const QcGainGroup *self)
{
  for (guint i = 0; i < self->tensors->len; i++) {
    const Tensor *tensor = &g_array_index(self->tensors, Tensor, i);
    for (guint channel = 0; channel < tensor->n_channels; channel++)
      if (self->search->gains[tensor->channels[channel].class] > 1)
        return TRUE;
  }
  return FALSE;
}

void
qc_gain_group_choose(QcGainGroup *self, GHashTable *ranges)
{
  Choice best = {.strength = 0, .balance = 1, .headroom = 0};
  double least = MOST_NOISE_LEFT * estimate_noise(self, best);

  for (int quarters = 1; quarters <= 4; quarters++) {
    Choice choice = complete_choice(self, quarters / 4.0);
    double noise = estimate_noise(self, choice);
    if (noise < least && has_gains(self)) {
      least = noise;
      best = choice;
    }
  }

  set_gains(self, best);
  for (guint i = 0; best.strength > 0 && i < self->tensors->len; i++) {
    const Tensor *tensor = &g_array_index(self->tensors, Tensor, i);
    QcRange range = find_range(self->search, tensor, best.headroom);
    g_hash_table_insert(ranges, g_strdup(tensor->value->name), g_memdup2(&range, sizeof range));
  }
}
