/* SiLU and GELU in float. A chain is recognised by its values, so its spelling does not matter. */
#include "runtime/qc-chain-activation.h"
#include "runtime/qc-functions.h"
#include "runtime/qc-lowering.h"

/* The two kinds of GELU differ by 4e-4. */
#define TOLERANCE 1e-5f
/* Points go from 2^-4 to 2^12, with both signs. */
#define POINTS_PER_OCTAVE 8
#define LOWEST_OCTAVE (-4)
#define N_POINTS (2 * 16 * POINTS_PER_OCTAVE)

/* Polynomials in x^2 for logit(f(x) / x) / x. The last is a minimax fit of exact GELU, within 4e-6.
 */
static const QcSwishStep known_functions[] = {
    {1, {1}, 25},
    {1, {1.702f}, 25},
    {2, {1.59576912f, 0.0713548163f}, 100},
    {5, {1.59565515f, 0.0729398614f, -2.50952324e-4f, -6.09344114e-5f, 2.22526424e-6f}, 36},
};

static gboolean
recognise(const QcChain *chain, QcSwishStep *step)
{
  float points[N_POINTS];

  for (int i = 0; i < N_POINTS; i++)
    points[i] =
        (i % 2 ? -1 : 1) * exp2f(LOWEST_OCTAVE + (float)(i - i % 2) / (2 * POINTS_PER_OCTAVE));
  g_autofree float *results = qc_chain_evaluate(chain, points, N_POINTS);

  for (gsize known = 0; results && known < G_N_ELEMENTS(known_functions); known++) {
    int i = 0;
    *step = known_functions[known];
    for (int term = 0; term < step->n_terms; term++)
      step->terms[term] *= -QC_LOG2_E;
    while (i < N_POINTS &&
           fabsf(qc_swish(points[i], step) - results[i]) <= TOLERANCE * MAX(points[i], 1))
      i++;
    if (i == N_POINTS)
      return TRUE;
  }
  return FALSE;
}

gboolean
qc_lower_swish(QcLowering *self)
{
  QcChain chain;
  QcSwishStep swish;

  if (!self->transformer_steps || !qc_lowering_find_chain(self, self->node, &chain) ||
      !qc_chain_has_only_scalars(&chain) || !recognise(&chain, &swish))
    return FALSE;

  /* Inner values are computed for their probes alone, so that observing changes nothing. */
  for (guint i = 0; qc_lowering_observes_inside(self, &chain) && i + 1 < chain.n_nodes; i++) {
    self->node = chain.nodes[i];
    qc_lower_reference(self);
  }

  QcView input = qc_lowering_real(self, chain.source).view;
  QcOperand output = qc_lowering_place(self, chain.result, NULL, qc_order_of(&input));
  QcStep *step = qc_lowering_emit(self, QC_STEP_SWISH, &input, NULL, &output.view);
  qc_step_align_views(step, -1);
  step->swish = swish;
  for (guint i = 0; i < chain.n_nodes; i++)
    qc_lowering_mark(self, chain.nodes[i], FALSE);
  qc_lowering_bind(self, chain.result, output);
  return TRUE;
}
