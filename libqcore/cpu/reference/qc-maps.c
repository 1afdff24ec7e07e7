/* The reference for element-by-element steps, with any strides. */
#include "cpu/qc-cpu-kernels.h"
#include "cpu/reference/qc-scalar.h"
#include "runtime/qc-functions.h"

#include <string.h>

typedef void (*Element)(const guint8 *a, const guint8 *b, guint8 *y, gint64 column,
                        gconstpointer parameters);

static inline guint8 *
locate(const QcCpuPlane *plane, gint64 row, gint64 column)
{
  return plane->data + row * plane->row_stride + column * plane->column_stride;
}

QC_INLINE void
for_each(const QcCpuMap *shared, Element element, gconstpointer parameters)
{
  /* A local copy, which stores through `y` cannot alias. */
  const QcCpuMap map = *shared;

  if (map.columns < 8 && map.rows > map.columns) {
    for (gint64 j = 0; j < map.columns; j++)
      for (gint64 i = 0; i < map.rows; i++)
        element(locate(&map.a, i, j), locate(&map.b, i, j), locate(&map.y, i, j), j, parameters);
    return;
  }
  for (gint64 i = 0; i < map.rows; i++)
    for (gint64 j = 0; j < map.columns; j++)
      element(locate(&map.a, i, j), locate(&map.b, i, j), locate(&map.y, i, j), j, parameters);
}

/* Defines the kernel `name`; the block that follows computes one element. */
#define DEFINE_MAP(name, Parameters)                                                              \
  QC_INLINE void name##_element(const guint8 *, const guint8 *, guint8 *, gint64, gconstpointer); \
  static void name(const QcCpuMap *map, gconstpointer parameters)                                 \
  {                                                                                               \
    const Parameters local = *(const Parameters *)parameters;                                     \
    for_each(map, name##_element, &local);                                                        \
  }                                                                                               \
  QC_INLINE void name##_element(const guint8 *a, const guint8 *b, guint8 *y, gint64 column,       \
                                gconstpointer parameters)

DEFINE_MAP(add_u8, QcAddStep)
{
  *y = qc_add_u8(*a, *b, parameters);
}

DEFINE_MAP(add_f32, QcAddStep)
{
  const QcAddStep *add = parameters;

  *(float *)y = qc_clamp(*(const float *)a + *(const float *)b, &add->clamp);
}

DEFINE_MAP(mul_u8, QcMulStep)
{
  const QcMulStep *mul = parameters;
  int product = (*a - mul->a_zero_point) * (*b - mul->b_zero_point);

  *y = qc_saturate((float)product * mul->multiplier, &mul->saturation);
}

DEFINE_MAP(mul_f32, QcMulStep)
{
  const QcMulStep *mul = parameters;

  *(float *)y = qc_clamp(*(const float *)a * *(const float *)b, &mul->clamp);
}

DEFINE_MAP(table, QcTableStep)
{
  *y = ((const QcTableStep *)parameters)->tables[*a];
}

DEFINE_MAP(table_by_column, QcTableStep)
{
  *y = ((const QcTableStep *)parameters)->tables[256 * column + *a];
}

DEFINE_MAP(quantize, QcConvertStep)
{
  const QcConvertStep *convert = parameters;

  *y = qc_saturate(*(const float *)a / convert->scale, &convert->saturation);
}

DEFINE_MAP(dequantize, QcConvertStep)
{
  const QcConvertStep *convert = parameters;

  *(float *)y = (float)(*a - convert->saturation.zero_point) * convert->scale;
}

DEFINE_MAP(swish, QcSwishStep)
{
  *(float *)y = qc_swish(*(const float *)a, parameters);
}

QC_INLINE void
copy_element(const guint8 *a, const guint8 *b, guint8 *y, gint64 column, gconstpointer size)
{
  memcpy(y, a, *(const gsize *)size);
}

static void
copy(const QcCpuMap *map, gconstpointer parameters)
{
  gint64 size = *(const gsize *)parameters;

  if (map->a.column_stride == size && map->y.column_stride == size && map->columns >= 8)
    for (gint64 i = 0; i < map->rows; i++)
      memcpy(locate(&map->y, i, 0), locate(&map->a, i, 0), map->columns * size);
  else if (size == 1)
    for_each(map, copy_element, &(gsize){1});
  else if (size == 4)
    for_each(map, copy_element, &(gsize){4});
  else
    for_each(map, copy_element, parameters);
}

const QcMapKernel qc_cpu_strided_maps[QC_N_MAP_KINDS] = {
    [QC_MAP_ADD_U8] = {"add-reference", add_u8},
    [QC_MAP_ADD_F32] = {"add-f32-reference", add_f32},
    [QC_MAP_MUL_U8] = {"mul-reference", mul_u8},
    [QC_MAP_MUL_F32] = {"mul-f32-reference", mul_f32},
    [QC_MAP_TABLE] = {"table-reference", table},
    [QC_MAP_TABLE_BY_COLUMN] = {"tables-reference", table_by_column},
    [QC_MAP_QUANTIZE] = {"quantize-reference", quantize},
    [QC_MAP_DEQUANTIZE] = {"dequantize-reference", dequantize},
    [QC_MAP_COPY] = {"copy-reference", copy},
    [QC_MAP_SWISH] = {"swish-reference", swish},
};
