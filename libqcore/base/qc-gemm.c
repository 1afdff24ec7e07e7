#include "base/qc-gemm.h"

#include "base/qc-isa.h"

#include <string.h>

#define TILE_ROWS 4
#define TILE_COLUMNS 16
#define PANEL_DEPTH 256

typedef float HalfRow __attribute__((vector_size(TILE_COLUMNS / 2 * sizeof(float))));

/* Some rows of a few of the right operand's columns, padded with zeros. */
typedef struct {
  union {
    float values[TILE_COLUMNS];
    HalfRow halves[2];
  } rows[PANEL_DEPTH];
  gint64 depth, width;
} Panel;

static void
pack_panel(Panel *panel, QcMatrix b)
{
  for (gint64 k = 0; k < panel->depth; k++) {
    if (b.column_stride == 1 && panel->width == TILE_COLUMNS)
      memcpy(panel->rows[k].values, b.data + k * b.row_stride, sizeof panel->rows[k]);
    else
      for (int j = 0; j < TILE_COLUMNS; j++)
        panel->rows[k].values[j] =
            j < panel->width ? b.data[k * b.row_stride + j * b.column_stride] : 0;
  }
}

static QC_MULTIVERSION(void, add_tile, (float *y, gint64 y_stride, QcMatrix a, const Panel *panel),
                       (y, y_stride, a, panel))
{
  HalfRow sums[TILE_ROWS][2] = {0};
  const float *rows[TILE_ROWS];

  for (int i = 0; i < TILE_ROWS; i++)
    rows[i] = a.data + MIN(i, a.rows - 1) * a.row_stride;
  for (gint64 k = 0; k < panel->depth; k++) {
    for (int i = 0; i < TILE_ROWS; i++) {
      sums[i][0] += rows[i][k * a.column_stride] * panel->rows[k].halves[0];
      sums[i][1] += rows[i][k * a.column_stride] * panel->rows[k].halves[1];
    }
  }
  for (int i = 0; i < TILE_ROWS; i++) {
    float values[TILE_COLUMNS];
    HalfRow low = sums[i][0], high = sums[i][1];

    memcpy(values, &low, sizeof low);
    memcpy(values + TILE_COLUMNS / 2, &high, sizeof high);
    for (gint64 j = 0; i < a.rows && j < panel->width; j++)
      y[i * y_stride + j] += values[j];
  }
}

#ifdef __x86_64__
#define TALL_TILE_ROWS 8
typedef float Row __attribute__((vector_size(TILE_COLUMNS * sizeof(float))));

/* The same sums as add_tile(), with a register for each row of a tile that is twice as tall. */
static QC_TARGET_AVX512 void
add_tall_tile(float *y, gint64 y_stride, QcMatrix a, const Panel *panel)
{
  Row sums[TALL_TILE_ROWS] = {0};

  for (gint64 k = 0; k < panel->depth; k++) {
    Row row;
    memcpy(&row, panel->rows[k].values, sizeof row);
    for (int i = 0; i < TALL_TILE_ROWS; i++)
      sums[i] += a.data[i * a.row_stride + k * a.column_stride] * row;
  }
  for (int i = 0; i < TALL_TILE_ROWS; i++) {
    float values[TILE_COLUMNS];
    Row sum = sums[i];

    memcpy(values, &sum, sizeof sum);
    for (gint64 j = 0; j < panel->width; j++)
      y[i * y_stride + j] += values[j];
  }
}
#endif

/* Adds the product of `a` and the panel to some columns of `y`. */
static void
add_columns(float *y, gint64 y_stride, QcMatrix a, const Panel *panel)
{
#ifdef __x86_64__
  for (; a.rows >= TALL_TILE_ROWS && qc_isa_usable(QC_ISA_AVX512VNNI); a.rows -= TALL_TILE_ROWS) {
    add_tall_tile(y, y_stride, a, panel);
    y += TALL_TILE_ROWS * y_stride;
    a.data += TALL_TILE_ROWS * a.row_stride;
  }
#endif
  for (gint64 i = 0; i < a.rows; i += TILE_ROWS)
    add_tile(y + i * y_stride, y_stride, qc_matrix_rows(a, i, MIN(TILE_ROWS, a.rows - i)), panel);
}

void
qc_gemm(float *y, QcMatrix a, QcMatrix b)
{
  Panel panel;

  for (gint64 i = 0; i < a.rows * b.columns; i++)
    y[i] = 0;
  for (gint64 k = 0; k < b.rows; k += PANEL_DEPTH) {
    for (gint64 j = 0; j < b.columns; j += TILE_COLUMNS) {
      panel.depth = MIN(PANEL_DEPTH, b.rows - k);
      panel.width = MIN(TILE_COLUMNS, b.columns - j);
      pack_panel(&panel, qc_matrix_columns(qc_matrix_rows(b, k, panel.depth), j, panel.width));
      add_columns(y + j, b.columns, qc_matrix_columns(a, k, panel.depth), &panel);
    }
  }
}
