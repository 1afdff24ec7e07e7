#include "image/qc-decode.h"

#include "base/qc-error.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

/* Encoders write about ten scans. Each costs a pass over the image, however few bytes it has. */
#define MAX_SCANS 500

typedef struct {
  struct jpeg_decompress_struct jpeg;
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  jmp_buf escape;
  QcImage *image;
  GError **error;
} Decoder;

G_NORETURN static void
give_up(j_common_ptr jpeg, const char *cause)
{
  Decoder *self = jpeg->client_data;

  g_set_error(self->error, QC_ERROR, QC_ERROR_INVALID_DATA, "the JPEG data %s", cause);
  longjmp(self->escape, 1);
}

static void
on_error(j_common_ptr jpeg)
{
  char message[JMSG_LENGTH_MAX], cause[JMSG_LENGTH_MAX + 32];

  if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY) {
    Decoder *self = jpeg->client_data;

    g_set_error_literal(self->error, G_FILE_ERROR, G_FILE_ERROR_NOMEM,
                        "no memory to decode the JPEG data");
    longjmp(self->escape, 1);
  }
  jpeg->err->format_message(jpeg, message);
  g_snprintf(cause, sizeof cause, "cannot be decoded: %s", message);
  give_up(jpeg, cause);
}

/* libjpeg would fill what is missing with grey. Its other warnings are about harmless oddities. */
static void
on_message(j_common_ptr jpeg, int level)
{
  if (jpeg->err->msg_code == JWRN_JPEG_EOF || jpeg->err->msg_code == JWRN_HIT_MARKER)
    give_up(jpeg, "is truncated");
}

static void
on_progress(j_common_ptr jpeg)
{
  if (((j_decompress_ptr)jpeg)->input_scan_number > MAX_SCANS)
    give_up(jpeg, "has more than " G_STRINGIFY(MAX_SCANS) " scans");
}

static int
find_orientation(j_decompress_ptr jpeg)
{
  for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
    if (marker->data_length > 4 && memcmp(marker->data, "Exif", 4) == 0)
      return qc_exif_orientation(marker->data, marker->data_length);
  return 0;
}

static void
read_rgb(j_decompress_ptr jpeg, QcImage *image)
{
  while (jpeg->output_scanline < jpeg->output_height) {
    JSAMPROW rows[16];
    guint count = MIN(G_N_ELEMENTS(rows), jpeg->output_height - jpeg->output_scanline);

    for (guint i = 0; i < count; i++)
      rows[i] = qc_image_row(image, jpeg->output_scanline + i);
    jpeg_read_scanlines(jpeg, rows, count);
  }
}

/* Adobe's programs store inks inverted, and everyone else follows them. */
static void
read_cmyk(j_decompress_ptr jpeg, QcImage *image)
{
  JSAMPARRAY inks = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * image->width, 1);

  while (jpeg->output_scanline < jpeg->output_height) {
    guint8 *row = qc_image_row(image, jpeg->output_scanline);

    jpeg_read_scanlines(jpeg, inks, 1);
    for (int x = 0; x < image->width; x++)
      for (int channel = 0; channel < 3; channel++)
        row[3 * x + channel] = (inks[0][4 * x + channel] * inks[0][4 * x + 3] + 127) / 255;
  }
}

/* libjpeg leaves through longjmp(), so all that needs freeing is in `self`. */
static gboolean
decode(Decoder *self, const guint8 *data, gsize size, int *orientation)
{
  j_decompress_ptr jpeg = &self->jpeg;

  if (setjmp(self->escape))
    return FALSE;
  jpeg_create_decompress(jpeg);
  jpeg->progress = &self->progress;
  jpeg_mem_src(jpeg, data, size);
  jpeg_save_markers(jpeg, JPEG_APP0 + 1, G_MAXUINT16);
  jpeg_read_header(jpeg, TRUE);
  *orientation = find_orientation(jpeg);

  self->image = qc_image_alloc(jpeg->image_width, jpeg->image_height, self->error);
  if (!self->image)
    return FALSE;
  jpeg->out_color_space = jpeg->num_components == 4 ? JCS_CMYK : JCS_RGB;
  jpeg_start_decompress(jpeg);
  if (jpeg->out_color_space == JCS_CMYK)
    read_cmyk(jpeg, self->image);
  else
    read_rgb(jpeg, self->image);
  return TRUE;
}

QcImage *
qc_decode_jpeg(const guint8 *data, gsize size, int *orientation, GError **error)
{
  Decoder decoder = {.progress.progress_monitor = on_progress, .error = error};

  decoder.jpeg.client_data = &decoder;
  decoder.jpeg.err = jpeg_std_error(&decoder.errors);
  decoder.errors.error_exit = on_error;
  decoder.errors.emit_message = on_message;
  if (!decode(&decoder, data, size, orientation))
    g_clear_pointer(&decoder.image, qc_image_unref);
  jpeg_destroy_decompress(&decoder.jpeg);
  return decoder.image;
}
