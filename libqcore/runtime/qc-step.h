/* Who owns what in a step. qc-step.c has the table of step kinds. */
#pragma once

#include "runtime/qc-plan.h"

void qc_step_clear(QcStep *step);
/* A step with views, arrays and references of its own. */
QcStep qc_step_copy(const QcStep *step);

/* Whether two tensors have the same type, shape and bytes. */
gboolean qc_tensors_are_equal(const QcTensor *a, const QcTensor *b);
/* Whether all that two convolutions have for each output channel is the same, and their input's
 * zero point. */
gboolean qc_conv_step_has_same_filters(const QcConvStep *a, const QcConvStep *b);

/* Whether the step has nothing in it that version 0.1.0 lacked. Backends that do not say which
 * steps they support were written for these. */
gboolean qc_step_is_baseline(const QcStep *step);

/* The inputs, and then the outputs. */
static inline QcView *
qc_step_view(const QcStep *step, guint index)
{
  return index < step->n_inputs ? &step->inputs[index] : &step->outputs[index - step->n_inputs];
}
