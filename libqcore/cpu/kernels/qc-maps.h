/* Element-by-element arithmetic and conversions. */
#pragma once

#include "cpu/kernels/qc-map-loop.h"
#include "cpu/kernels/qc-quantized.h"

QC_INLINE Bytes
add_plainly(Bytes a, Bytes b, gconstpointer adder)
{
  return add_quantized(a, b, adder, QC_SATURATE_PLAIN);
}

QC_INLINE Bytes
add_generally(Bytes a, Bytes b, gconstpointer adder)
{
  return add_quantized(a, b, adder, QC_SATURATE_GENERAL);
}

static void
add_u8(const QcCpuMap *map, gconstpointer parameters)
{
  const QcCpuAdder adder = qc_cpu_adder(parameters);

  if (adder.saturation.kind == QC_SATURATE_PLAIN)
    map_vectors(map, 1, add_plainly, &adder);
  else
    map_vectors(map, 1, add_generally, &adder);
}

typedef struct {
  QcMulStep step;
  QcCpuSaturation saturation;
} Multiplier;

/* The product of two uint8 values is exact in a float. */
QC_INLINE Bytes
multiply_quantized(Bytes a, Bytes b, const Multiplier *self, QcSaturationKind kind)
{
  Floats products[4];

  UNROLLED
  for (int i = 0; i < 4; i++)
    products[i] = unpack_quantized(a, i, self->step.a_zero_point) *
                  unpack_quantized(b, i, self->step.b_zero_point) * self->step.multiplier;
  return pack_quantized(products, &self->saturation, kind);
}

QC_INLINE Bytes
multiply_shifted(Bytes a, Bytes b, gconstpointer multiplier)
{
  return multiply_quantized(a, b, multiplier, QC_SATURATE_SHIFTED);
}

QC_INLINE Bytes
multiply_generally(Bytes a, Bytes b, gconstpointer multiplier)
{
  return multiply_quantized(a, b, multiplier, QC_SATURATE_GENERAL);
}

static void
mul_u8(const QcCpuMap *map, gconstpointer parameters)
{
  const QcMulStep *step = parameters;
  const Multiplier multiplier = {
      *step, qc_cpu_saturation(&step->saturation, 255. * 255. * fabsf(step->multiplier))};

  if (multiplier.saturation.kind == QC_SATURATE_GENERAL)
    map_vectors(map, 1, multiply_generally, &multiplier);
  else
    map_vectors(map, 1, multiply_shifted, &multiplier);
}

QC_INLINE Bytes
add_floats(Bytes a, Bytes b, gconstpointer clamp)
{
  return (Bytes)clamp_floats((Floats)a + (Floats)b, clamp);
}

static void
add_f32(const QcCpuMap *map, gconstpointer parameters)
{
  const QcClamp clamp = ((const QcAddStep *)parameters)->clamp;

  map_vectors(map, sizeof(float), add_floats, &clamp);
}

QC_INLINE Bytes
multiply_floats(Bytes a, Bytes b, gconstpointer clamp)
{
  return (Bytes)clamp_floats((Floats)a * (Floats)b, clamp);
}

static void
mul_f32(const QcCpuMap *map, gconstpointer parameters)
{
  const QcClamp clamp = ((const QcMulStep *)parameters)->clamp;

  map_vectors(map, sizeof(float), multiply_floats, &clamp);
}

static void
quantize(const QcCpuMap *shared, gconstpointer parameters)
{
  const QcCpuMap map = *shared;
  const QcConvertStep convert = *(const QcConvertStep *)parameters;
  const QcCpuSaturation saturation = qc_cpu_saturation(&convert.saturation, INFINITY);

  for (gint64 row = 0; row < map.rows; row++)
    for (gint64 column = 0; column < map.columns; column += VECTOR_SIZE) {
      const guint8 *source = map.a.data + row * map.a.row_stride + column * sizeof(float);
      gint64 left = map.columns - column;
      Floats x[4];
      UNROLLED
      for (int i = 0; i < 4; i++)
        x[i] = (Floats)load_up_to(source + i * VECTOR_SIZE, (left - i * LANES) * QC_LANE_SIZE) /
               convert.scale;
      store_up_to(map.y.data + row * map.y.row_stride + column,
                  order_after_packing(pack_quantized(x, &saturation, QC_SATURATE_GENERAL)), left);
    }
}

/* Packing three planes leaves four pixels in each block, as rrrr gggg bbbb. */
QC_INLINE Bytes
packed_planes_to_pixels(Bytes planes)
{
  Ints lane = lane_numbers(), part = lane % 4;
  Ints order = ((part == 0) & 0x01080400) | ((part == 1) & 0x06020905) | ((part == 2) & 0x0b07030a);

  return permute_lanes(shuffle_bytes(planes, (Bytes)order),
                       (lane / 3 * 4 + lane % 3) & (LANES - 1));
}

static void
quantize_planes(const QcCpuMap *shared, gconstpointer parameters)
{
  const QcCpuMap map = *shared;
  const QcConvertStep convert = *(const QcConvertStep *)parameters;
  const QcCpuSaturation saturation = qc_cpu_saturation(&convert.saturation, INFINITY);

  for (gint64 pixel = 0; pixel < map.rows; pixel += LANES) {
    gint64 left = map.rows - pixel;
    Floats x[4];
    UNROLLED
    for (int i = 0; i < 3; i++)
      x[i] = (Floats)load_up_to(map.a.data + i * map.a.column_stride + pixel * sizeof(float),
                                left * QC_LANE_SIZE) /
             convert.scale;
    x[3] = x[2];
    /* The next round overwrites the last quarter. */
    store_up_to(map.y.data + 3 * pixel,
                packed_planes_to_pixels(pack_quantized(x, &saturation, QC_SATURATE_GENERAL)),
                3 * left);
  }
}

static void
dequantize(const QcCpuMap *shared, gconstpointer parameters)
{
  const QcCpuMap map = *shared;
  const QcConvertStep convert = *(const QcConvertStep *)parameters;

  for (gint64 row = 0; row < map.rows; row++)
    for (gint64 column = 0; column < map.columns; column += VECTOR_SIZE) {
      guint8 *target = map.y.data + row * map.y.row_stride + column * sizeof(float);
      gint64 left = map.columns - column;
      Bytes values =
          order_for_zipping(load_up_to(map.a.data + row * map.a.row_stride + column, left));
      UNROLLED
      for (int i = 0; i < 4; i++)
        store_up_to(
            target + i * VECTOR_SIZE,
            (Bytes)(unpack_quantized(values, i, convert.saturation.zero_point) * convert.scale),
            (left - i * LANES) * QC_LANE_SIZE);
    }
}

static void
install_maps(QcCpuKernels *kernels)
{
  kernels->maps[QC_MAP_ADD_U8] = (QcMapKernel){"add-" ISA_NAME, add_u8};
  kernels->maps[QC_MAP_ADD_F32] = (QcMapKernel){"add-f32-" ISA_NAME, add_f32};
  kernels->maps[QC_MAP_MUL_U8] = (QcMapKernel){"mul-" ISA_NAME, mul_u8};
  kernels->maps[QC_MAP_MUL_F32] = (QcMapKernel){"mul-f32-" ISA_NAME, mul_f32};
  kernels->maps[QC_MAP_QUANTIZE] = (QcMapKernel){"quantize-" ISA_NAME, quantize};
  kernels->maps[QC_MAP_DEQUANTIZE] = (QcMapKernel){"dequantize-" ISA_NAME, dequantize};

  kernels->quantize_planes = (QcMapKernel){"quantize-planes-" ISA_NAME, quantize_planes};
}
