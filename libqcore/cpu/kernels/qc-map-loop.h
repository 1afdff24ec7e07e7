/* The loop of element-by-element kernels whose input and output have one element size. */
#pragma once

typedef Bytes (*VectorFunction)(Bytes a, Bytes b, gconstpointer parameters);

QC_INLINE Bytes
load_operand(const guint8 *row, gint64 offset, gint64 count, int most, gboolean broadcast,
             int element_size)
{
  if (broadcast)
    return element_size == 1 ? *row + (Bytes){0} : splat_lane(row);
  return load_first(row + offset, count, most);
}

QC_INLINE void
map_vector(const QcCpuMap *map, gint64 row, gint64 offset, gint64 count, int most, int element_size,
           VectorFunction function, gconstpointer parameters)
{
  Bytes a = load_operand(map->a.data + row * map->a.row_stride, offset, count, most,
                         map->a.column_stride == 0, element_size);
  Bytes b = load_operand(map->b.data + row * map->b.row_stride, offset, count, most,
                         map->b.column_stride == 0, element_size);

  store_first(map->y.data + row * map->y.row_stride + offset, function(a, b, parameters), count,
              most);
}

/* Down the rows first, so that all that `function` does with `b` is done once. */
QC_INLINE void
map_against_one_row(const QcCpuMap *map, gint64 size, VectorFunction function,
                    gconstpointer parameters)
{
  for (gint64 offset = 0; offset < size; offset += VECTOR_SIZE) {
    Bytes b = load(map->b.data + offset);
    for (gint64 row = 0; row < map->rows; row++)
      store(map->y.data + row * map->y.row_stride + offset,
            function(load(map->a.data + row * map->a.row_stride + offset), b, parameters));
  }
}

QC_INLINE void
map_vectors(const QcCpuMap *shared, int element_size, VectorFunction function,
            gconstpointer parameters)
{
  /* A local copy, which stores through `y` cannot alias. */
  const QcCpuMap map = *shared;
  gint64 size = map.columns * element_size, done = 0;

  if (size > 0 && size <= 16) {
    for (gint64 row = 0; row < map.rows; row++)
      map_vector(&map, row, 0, size, 16, element_size, function, parameters);
    return;
  }
  if (map.rows > 1 && map.b.row_stride == 0 && map.a.column_stride && map.b.column_stride) {
    done = size - size % VECTOR_SIZE;
    map_against_one_row(&map, done, function, parameters);
  }
  for (gint64 row = 0; row < map.rows && done < size; row++) {
    gint64 offset = done;
    for (; offset + VECTOR_SIZE <= size; offset += VECTOR_SIZE)
      map_vector(&map, row, offset, VECTOR_SIZE, VECTOR_SIZE, element_size, function, parameters);
    if (offset < size)
      map_vector(&map, row, offset, size - offset, VECTOR_SIZE, element_size, function, parameters);
  }
}
