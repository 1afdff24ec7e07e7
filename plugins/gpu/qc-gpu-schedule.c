#include "qc-gpu-schedule.h"

typedef enum {
  HOST = 1,
  DEVICE = 2,
} Location;

typedef struct {
  const QcGpuProgram *program;
  gboolean stepwise;
  gint64 max_macs, macs; /* of the latest segment */
  GArray *segments;
  GArray *commands; /* of the latest segment on the device */
  guint8 *current;  /* by buffer: the locations that have its contents */
  guint8 *uploaded;
  guint next_probe;
} Scheduler;

static void
clear_segment(gpointer data)
{
  g_clear_pointer(&((QcGpuSegment *)data)->commands, g_array_unref);
}

static QcGpuSegment *
last_segment(const Scheduler *self)
{
  return self->segments->len ? &g_array_index(self->segments, QcGpuSegment, self->segments->len - 1)
                             : NULL;
}

static void
move_to(Scheduler *self, Location location, gboolean start_anew)
{
  const QcGpuSegment *last = last_segment(self);
  QcGpuSegment segment = {0};

  if (last && !start_anew && (last->commands ? DEVICE : HOST) == location)
    return;
  segment.first_step = segment.end_step = last ? last->end_step : 0;
  if (location == DEVICE)
    segment.commands = self->commands = g_array_new(FALSE, FALSE, sizeof(QcGpuCommand));
  g_array_append_val(self->segments, segment);
  self->macs = 0;
}

static void
add_launch(Scheduler *self, const QcGpuLaunch *launch)
{
  g_array_append_vals(self->commands, &(QcGpuCommand){QC_GPU_LAUNCH, .launch = launch}, 1);
}

static void
add_transfer(Scheduler *self, Location to, gsize address, gsize mirror_address, gsize size)
{
  QcGpuCommand command = {to == DEVICE ? QC_GPU_UPLOAD : QC_GPU_DOWNLOAD, .address = address,
                          .mirror_address = mirror_address, .size = size};

  if (size > 0)
    g_array_append_val(self->commands, command);
}

/* What the host needs is fetched at the end of the latest segment on the device. */
static void
bring(Scheduler *self, guint buffer, Location location)
{
  if (self->current[buffer] && !(self->current[buffer] & location)) {
    add_transfer(self, location, self->program->addresses[buffer],
                 self->program->mirror_addresses[buffer],
                 g_array_index(self->program->plan->buffers, QcBuffer, buffer).size);
    self->uploaded[buffer] |= location == DEVICE;
  }
  self->current[buffer] |= location;
}

/* qc-gpu-host.h says why. */
static gboolean
is_alone(const Scheduler *self, guint index)
{
  return self->program->on_host[index] &&
         qc_step_get_form(&g_array_index(self->program->plan->steps, QcStep, index)) ==
             QC_VIEWS_IMAGES;
}

static void
add_step(Scheduler *self, guint index)
{
  const QcStep *step = &g_array_index(self->program->plan->steps, QcStep, index);
  Location location = self->program->on_host[index] ? HOST : DEVICE;
  gboolean alone = is_alone(self, index) || (index > 0 && is_alone(self, index - 1));
  gboolean too_long = self->macs > 0 && self->macs + qc_step_count_macs(step) > self->max_macs;

  move_to(self, location, self->stepwise || alone || too_long);
  self->macs += qc_step_count_macs(step);
  for (guint port = 0; port < step->n_inputs; port++)
    if (step->inputs[port].dtype != QC_DTYPE_UNKNOWN)
      bring(self, step->inputs[port].buffer, location);
  for (guint port = 0; port < step->n_outputs; port++) {
    if (step->outputs[port].dtype != QC_DTYPE_UNKNOWN) {
      /* The other location may have written another part of it. */
      bring(self, step->outputs[port].buffer, location);
      self->current[step->outputs[port].buffer] = location;
    }
  }
  if (location == DEVICE) {
    const QcGpuVariant *variant = qc_gpu_program_get_choice(self->program, index);
    for (guint i = 0; i < variant->n_launches; i++)
      add_launch(self, &variant->launches[i]);
  }
  last_segment(self)->end_step = index + 1;
}

static void
add_probes(Scheduler *self, int step)
{
  const GArray *probes = self->program->plan->probes;

  for (; self->next_probe < probes->len; self->next_probe++) {
    const QcProbe *probe = &g_array_index(probes, QcProbe, self->next_probe);
    if (probe->step > step)
      return;
    if (self->stepwise) {
      bring(self, probe->view.buffer, HOST);
      continue;
    }
    move_to(self, DEVICE, FALSE);
    bring(self, probe->view.buffer, DEVICE);
    if (self->next_probe == 0)
      add_launch(self, &self->program->clear);
    add_launch(self, &self->program->scans[2 * self->next_probe]);
    add_launch(self, &self->program->scans[2 * self->next_probe + 1]);
  }
}

/* Returns the first step that is left to do. */
static guint
add_frames(Scheduler *self, gsize size)
{
  const QcGpuProgram *program = self->program;

  move_to(self, DEVICE, TRUE);
  add_transfer(self, DEVICE, program->memory_size, program->mirror_size, size);
  add_launch(self, &program->frames.launch);
  self->current[program->frames.buffer] = DEVICE;
  return last_segment(self)->end_step = program->frames.first_step;
}

static GArray *
schedule(const QcGpuProgram *program, gboolean stepwise, gsize frames_size, gint64 max_macs,
         guint8 *uploaded)
{
  const QcPlan *plan = program->plan;
  const QcBuffer *buffers = (const QcBuffer *)plan->buffers->data;
  g_autofree guint8 *current = g_new0(guint8, plan->buffers->len);
  Scheduler self = {.program = program,
                    .stepwise = stepwise,
                    .max_macs = max_macs ? max_macs : G_MAXINT64,
                    .segments = g_array_new(FALSE, FALSE, sizeof(QcGpuSegment)),
                    .current = current,
                    .uploaded = uploaded};

  g_array_set_clear_func(self.segments, clear_segment);
  for (guint i = 0; i < plan->buffers->len; i++) {
    if (buffers[i].kind == QC_BUFFER_INPUT)
      current[i] = HOST;
    else if (buffers[i].kind == QC_BUFFER_CONSTANT)
      current[i] = HOST | DEVICE;
  }
  add_probes(&self, -1);
  for (guint i = frames_size ? add_frames(&self, frames_size) : 0; i < plan->steps->len; i++) {
    add_step(&self, i);
    add_probes(&self, i);
  }
  for (guint i = 0; i < plan->buffers->len; i++)
    if (buffers[i].kind == QC_BUFFER_OUTPUT)
      bring(&self, i, HOST);
  if (!stepwise)
    add_transfer(&self, HOST, program->clear.parameters.y.address,
                 program->clear.parameters.y.address,
                 QC_GPU_VECTOR * (gsize)program->clear.parameters.n_items);
  return self.segments;
}

GArray *
qc_gpu_schedule(const QcGpuProgram *program, gboolean stepwise, gint64 max_macs, guint8 *uploaded)
{
  return schedule(program, stepwise, 0, max_macs, uploaded);
}

GArray *
qc_gpu_schedule_frames(const QcGpuProgram *program, gsize size, gint64 max_macs)
{
  g_autofree guint8 *uploaded = g_new0(guint8, program->plan->buffers->len);

  return schedule(program, FALSE, size, max_macs, uploaded);
}
