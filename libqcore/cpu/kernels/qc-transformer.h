/* The kernels of transformers, put together. See qc-attention.h for what must be defined first. */
#pragma once

#include "cpu/kernels/qc-attention.h"
#include "cpu/kernels/qc-map-loop.h"
#include "cpu/kernels/qc-rows.h"

QC_INLINE Bytes
apply_swish(Floats x, const QcSwishStep *step, int n_terms)
{
  Floats u = min_floats(x * x, splat_float(step->largest_square));
  Floats slope = splat_float(step->terms[n_terms - 1]);

  UNROLLED
  for (int i = n_terms - 2; i >= 0; i--)
    slope = step->terms[i] + u * slope;
  Floats t = max_floats(min_floats(x * slope, splat_float(QC_SWISH_EXPONENT)),
                        splat_float(-QC_SWISH_EXPONENT));
  return (Bytes)(x * reciprocal(1 + power_of_two(t, FALSE)));
}

QC_INLINE Bytes
swish_of_line(Bytes x, Bytes unused, gconstpointer step)
{
  return apply_swish((Floats)x, step, 1);
}

QC_INLINE Bytes
swish_of_polynomial(Bytes x, Bytes unused, gconstpointer step)
{
  return apply_swish((Floats)x, step, QC_SWISH_TERMS);
}

static void
swish(const QcCpuMap *map, gconstpointer parameters)
{
  const QcSwishStep step = *(const QcSwishStep *)parameters;

  if (step.n_terms == 1)
    map_vectors(map, sizeof(float), swish_of_line, &step);
  else
    map_vectors(map, sizeof(float), swish_of_polynomial, &step);
}

static void
install_transformer(QcCpuKernels *kernels)
{
  static const QcTransformerKernels transformer = {
      .lanes = LANES,
      .block_vectors = PANEL_VECTORS,
      .norm = {"norm-" ISA_NAME, normalize},
      .quantize_rows = {"quantize-rows-" ISA_NAME, quantize_rows},
      .attention[QC_CPU_UINT8] = {"attention-" ISA_NAME, stage_integers, attend_integers},
      .attention[QC_CPU_FLOAT] = {"attention-f32-" ISA_NAME, stage_floats, attend_floats},
  };

  kernels->transformer = &transformer;
  kernels->maps[QC_MAP_SWISH] = (QcMapKernel){"swish-" ISA_NAME, swish};
}
